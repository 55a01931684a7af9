# A worker's pages have no login, so only Prometheus may reach them. Name its namespace below.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: streamdrift
  labels: {app.kubernetes.io/name: streamdrift}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: streamdrift}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {port: http}
