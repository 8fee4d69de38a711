# For the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: gpuward-agent, namespace: gpuward}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpuward-agent}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s, honorLabels: true}
