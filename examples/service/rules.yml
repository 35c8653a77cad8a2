# Prometheus rules that watch the watcher. They assume a scrape job named online-markov.
groups:
  - name: online-markov
    rules:
      - alert: WatchIsDown
        expr: up{job="online-markov"} == 0 or online_markov_broker_connected == 0
        for: 5m
        annotations:
          summary: No sensor is being watched.
      - alert: WatchIsBehind
        expr: online_markov_unscored_messages > 100000
        for: 10m
        annotations:
          summary: Messages arrive faster than they are scored.
      - alert: EventsAreNotDelivered
        expr: online_markov_queued > 0 and rate(online_markov_delivery_failures_total[5m]) > 0
        for: 10m
        annotations:
          summary: "Events are waiting for --{{ $labels.receiver }}."
