# For the VictoriaMetrics Operator.
apiVersion: operator.victoriametrics.com/v1beta1
kind: VMPodScrape
metadata: {name: gpuward-agent, namespace: gpuward}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpuward-agent}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s, honorLabels: true}
