apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamdrift-forwarder
  labels: {app.kubernetes.io/name: streamdrift, app.kubernetes.io/component: forwarder}
spec:
  # Alerts wait in Kafka while it restarts. A second replica would stand by.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamdrift, app.kubernetes.io/component: forwarder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamdrift, app.kubernetes.io/component: forwarder}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: forwarder
          image: streamdrift
          command: [streamdrift, alerts, /monitor]
          envFrom:
            - secretRef: {name: streamdrift-kafka, optional: true}
            # STREAMDRIFT_SLACK, STREAMDRIFT_ALERTMANAGER or STREAMDRIFT_WEBHOOK.
            - secretRef: {name: streamdrift-destinations}
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
