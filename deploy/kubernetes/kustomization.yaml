# Name your image below, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - forwarder.yaml
  - network-policy.yaml
images:
  # Built from the project's Dockerfile, with the monitor files and their references in /monitor.
  - name: streamdrift
    newName: your-registry/streamdrift-monitors
    newTag: "1"
