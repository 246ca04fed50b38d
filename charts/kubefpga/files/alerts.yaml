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
        expr: kubefpga_device_healthy == 0 unless kubefpga_device_cordoned == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Port {{ $labels.device }} on {{ $labels.node }} is unhealthy.
      - alert: KubefpgaResetsExhausted
        expr: kubefpga_device_resets_exhausted == 1 unless kubefpga_device_cordoned == 1
        labels: {severity: warning}
        annotations:
          summary: >-
            The agent on {{ $labels.node }} has given up resetting the card of port
            {{ $labels.device }}, which now needs a person.
      - alert: KubefpgaDeviceFailedUnderPod
        # An eviction may end the first between two scrapes.
        expr: >-
          max by (node) (kubefpga_device_holder_failed == 1
          or increase(kubefpga_holder_failures_total[15m]) > 0)
        labels: {severity: critical}
        annotations:
          summary: >-
            A card on {{ $labels.node }} has failed, or lost its function, under a running pod.
            The FpgaFailed Events say which pod's results cannot be trusted.
      - alert: KubefpgaUsageNotScraped
        expr: up{job="kubefpga-usage"} == 0 and on (node) up{job="kubefpga-agent"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} does not tell Prometheus who has used its cards.
      - alert: KubefpgaDeviceThrottled
        expr: kubefpga_device_throttled == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Port {{ $labels.device }} on {{ $labels.node }} is slowed for heat or power.
      - alert: KubefpgaDeviceHot
        expr: >-
          kubefpga_device_temperature_celsius
          >= ignoring (level) kubefpga_device_temperature_threshold_celsius{level="warning"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The FPGA of port {{ $labels.device }} on {{ $labels.node }} is at {{ $value }} °C, which
            its card counts as too hot. Check the server's fans and airflow.
      - alert: KubefpgaDeviceOverheating
        expr: >-
          kubefpga_device_temperature_celsius
          >= ignoring (level) kubefpga_device_temperature_threshold_celsius{level="critical"}
        labels: {severity: critical}
        annotations:
          summary: >-
            The FPGA of port {{ $labels.device }} on {{ $labels.node }} is at {{ $value }} °C, where
            its card may shut down. Drain the card, and check the server's fans and airflow.
      - alert: KubefpgaContainersCannotStart
        expr: sum by (node) (rate(kubefpga_container_starts_total{result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: FPGA containers on {{ $labels.node }} fail to start. Their pods' events say why.
      - alert: KubefpgaBitstreamFailing
        expr: max by (bitstream, reason) (kubefpga_bitstream_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The declared build of Bitstream {{ $labels.bitstream }} is {{ $labels.reason }}. Its status says why.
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
