# Alert rules for Prometheus. They assume that the nodes are scraped as the job "netx".
groups:
  - name: netx
    rules:
      - alert: NetxDown
        expr: up{job="netx"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: NetxUnhealthy
        expr: netx_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has a full disk or a damaged file, or was revoked: run netx doctor"
      - alert: NetxCutOff
        expr: netx_peers == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no peers: run netx doctor"
      - alert: NetxDiskFilling
        expr: predict_linear(netx_disk_free_bytes[6h], 24 * 3600) < 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full within a day"
      - alert: NetxConsumerBehind
        expr: netx_subscription_oldest_unhandled_seconds > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Events have waited over 10 minutes in {{ $labels.subscription }}: see to its consumer"
      - alert: NetxEventsSetAside
        expr: netx_events_aside > 0
        labels: { severity: warning }
        annotations:
          summary: "A handler on {{ $labels.instance }} has left dead letters: see netx subs"
      - alert: NetxMemberBehind
        expr: min_over_time(netx_member_backlog[15m]) > 0 and delta(netx_member_backlog[15m]) >= 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.label }} {{ $labels.member }} is not catching up with {{ $labels.instance }}"
      - alert: NetxSingleCopy
        expr: min_over_time(netx_held_only_here[10m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Some deliveries have no copy but on {{ $labels.instance }}"
      - alert: NetxSourceFailing
        expr: netx_source_failing == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The source {{ $labels.source }} fails: see netx status"
      - alert: NetxSlowDisk
        expr: histogram_quantile(0.99, rate(netx_flush_seconds_bucket[10m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Flushes on {{ $labels.instance }} take over a second"
