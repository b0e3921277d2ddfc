# For the `tracing` profile: traces go on to Jaeger, and metrics wait on port 8889 for Prometheus.
receivers:
  otlp:
    protocols:
      http: { endpoint: "0.0.0.0:4318" }
exporters:
  otlphttp: { endpoint: "http://jaeger:4318" }
  prometheus: { endpoint: "0.0.0.0:8889" }
service:
  pipelines:
    traces: { receivers: [otlp], exporters: [otlphttp] }
    metrics: { receivers: [otlp], exporters: [prometheus] }
