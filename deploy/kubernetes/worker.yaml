apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamdrift-worker
  labels: {app.kubernetes.io/name: streamdrift, app.kubernetes.io/component: worker}
spec:
  # Workers share each monitor's partitions, and one takes over when the other stops.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: streamdrift, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamdrift, app.kubernetes.io/component: worker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6066"
    spec:
      # A worker takes up to 20 s to checkpoint and hand its partitions over.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: streamdrift, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: streamdrift
          command: [streamdrift, run, /monitor, --http, "0.0.0.0:6066"]
          envFrom:
            # The variables that the monitor files name, such as KAFKA_PASSWORD.
            - secretRef: {name: streamdrift-kafka, optional: true}
          ports:
            - {name: http, containerPort: 6066}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # /readyz fails while any one monitor is blind, which would hold up the update that
          # mends it. The Prometheus rules tell of blind monitors.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamdrift-worker
  labels: {app.kubernetes.io/name: streamdrift, app.kubernetes.io/component: worker}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamdrift, app.kubernetes.io/component: worker}
