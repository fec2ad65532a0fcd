# Prometheus alert rules, for a scrape job named sonoeye.

groups:
  - name: sonoeye
    rules:
      - alert: SonoEyeDown
        expr: up{job="sonoeye"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The node does not answer." }
      - alert: SonoEyeUnhealthy
        expr: sonoeye_healthy == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The node's {{ $labels.part }} has failed: see /healthz." }
      - alert: SonoEyeResultsDelayed
        expr: sonoeye_outbox_oldest_seconds > 900
        labels: { severity: critical }
        annotations: { summary: "A result has waited 15 minutes for {{ $labels.destination }}." }
      - alert: SonoEyeResultsRefused
        expr: sonoeye_outbox_parked > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.destination }} refused a result: mend it, and resend." }
      - alert: SonoEyeExamNeedsOperator
        expr: sonoeye_exams{state=~"set aside|held"} > 0
        labels: { severity: warning }
        annotations: { summary: "An exam is {{ $labels.state }}: see the console." }
      - alert: SonoEyeImagesRejected
        expr: sonoeye_sender_rejected > 0.2 and sonoeye_sender_images >= 20
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "A fifth of {{ $labels.sender }}'s images are left out: has it changed?" }
      - alert: SonoEyeDiskLow
        expr: sonoeye_disk_free_bytes < 5e9
        labels: { severity: warning }
        annotations: { summary: "Under 5 GB are free in the data folder." }
      # Remove this on a node without a GPU, or set engine = "cpu" there.
      - alert: SonoEyeWithoutGpu
        expr: sonoeye_engine_fallback == 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The GPU could not be used, and the CPU serves: see /healthz." }
