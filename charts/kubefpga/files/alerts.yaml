# A Prometheus rule file. The labels `node` and `job` are those that the chart's ServiceMonitor sets.
groups:
  - name: kubefpga
    rules:
      - alert: KubefpgaWebhookDown
        expr: absent(up{job="kubefpga-webhook"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No webhook replica is up, so pods that ask for an FPGA are refused.
      - alert: KubefpgaNoLeader
        expr: absent(kubefpga_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller leads, so new containers cannot have a function loaded.
      - alert: KubefpgaAgentDown
        expr: up{job="kubefpga-agent"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} is down, so that node offers no FPGA.
      - alert: KubefpgaDeviceUnhealthy
        expr: kubefpga_device_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Port {{ $labels.device }} on {{ $labels.node }} is unhealthy.
      - alert: KubefpgaDeviceThrottled
        expr: kubefpga_device_throttled == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Port {{ $labels.device }} on {{ $labels.node }} is slowed for heat or power.
      - alert: KubefpgaContainersCannotStart
        expr: sum by (node) (rate(kubefpga_container_starts_total{result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: FPGA containers on {{ $labels.node }} fail to start. Their pods' events say why.
      - alert: KubefpgaCacheStale
        expr: max by (job, pod) (kubefpga_cache_age_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot watch the API server, and works from old data."
      - alert: KubefpgaCertificateExpiring
        # The webhook's own certificate is renewed with 56 hours left.
        expr: min(kubefpga_certificate_expiry_timestamp_seconds) - time() < 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a day, and has not been renewed.
