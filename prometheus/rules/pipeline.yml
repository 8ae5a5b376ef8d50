# whyred's own health. Each rule waits out a restart, and sums over processes wherever a rebalance
# could otherwise move its alert.
groups:
  - name: whyred-pipeline
    rules:
      # The runbook's address: on the server as it last named itself, else as Prometheus knows it.
      - record: whyred:runbook:held
        expr: |
          topk(1, max by (url) (
            label_replace(whyred_server_info, "url", "$1/runbook", "url", "(.+)")
            or on () whyred:runbook:held{url=~"http.+"}
            or on () label_replace(
              up{job="whyred-server"}, "url", "http://$1/runbook", "instance", "(.+)"
            )
            or on () label_replace(vector(1), "url", "docs/runbook.md", "", "")
          ))

      - alert: WhyredServerDown
        expr: (sum(up{job="whyred-server"}) or vector(0)) == 0
        for: 3m
        labels: {service: whyred, severity: critical, audience: pipeline}
        annotations:
          summary: No whyred server has answered a scrape for 3 minutes.
          evidence_url: "{{ $externalURL }}/targets"
          action: >-
            Read the error on Prometheus's targets page. For 401 or 403, mend Prometheus's token.
            Otherwise read the last line of the server's log, and start `whyred serve`. Runners
            keep their results meanwhile. If the runbook's link is down too, read docs/runbook.md,
            which `whyred configs DIR` writes.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyredserverdown'

      - alert: WhyredWorkerDown
        expr: max by (instance) (up{job="whyred-worker"}) == 0
        for: 5m
        labels: {service: whyred, severity: warning, audience: pipeline}
        annotations:
          summary: The worker {{ $labels.instance }} has not answered a scrape for 5 minutes.
          evidence_url: "{{ $externalURL }}/targets"
          action: >-
            Read the last line of the worker's log, and start it again. Any other workers have
            taken its partitions.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyredworkerdown'

      # Discovery forgets a dead worker, so `up` cannot tell. Whatever runs the stages reports lag.
      - alert: WhyredNoWorkers
        expr: count(whyred_server_info) unless on () whyred_lag_records
        for: 5m
        labels: {service: whyred, severity: critical, audience: pipeline}
        annotations:
          summary: The server is up, but no worker has been judging results for 5 minutes.
          evidence_url: "{{ $externalURL }}/targets"
          action: >-
            Start `whyred worker`, and check that Prometheus discovers it. Results wait in Kafka
            meanwhile.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyrednoworkers'

      - alert: WhyredNotReady
        expr: max by (instance) (whyred_ready) == 0
        for: 10m
        keep_firing_for: 2m
        labels: {service: whyred, severity: warning, audience: pipeline}
        annotations:
          summary: "{{ $labels.instance }} has been running but not ready for 10 minutes."
          evidence_url: '{{ $externalURL }}{{ graphLink "whyred_ready" }}'
          action: >-
            Ask its /readyz for the reason. Bring back the brokers, or make room on the data disk.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyrednotready'

      - alert: WhyredLagging
        expr: sum by (stage) (whyred_lag_records) > 500
        for: 10m
        keep_firing_for: 5m
        labels: {service: whyred, severity: warning, audience: pipeline}
        annotations:
          summary: >-
            The {{ $labels.stage }} stage is {{ $value | printf "%.0f" }} records behind,
            and has been over 500 behind for 10 minutes.
          evidence_url: '{{ $externalURL }}{{ graphLink "whyred_lag_records" }}'
          action: >-
            If the lag is not falling, add workers, or split the busiest project.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyredlagging'

      - alert: WhyredCheckpointsFailing
        expr: sum by (stage) (increase(whyred_checkpoint_failures_total[5m])) > 0
        for: 10m
        keep_firing_for: 5m
        labels: {service: whyred, severity: critical, audience: pipeline}
        annotations:
          summary: >-
            The {{ $labels.stage }} stage failed to store {{ $value | printf "%.0f" }} checkpoints
            in 5 minutes.
          evidence_url: '{{ $externalURL }}{{ graphLink "whyred_checkpoint_failures_total" }}'
          action: >-
            Make room on the data disk, or bring the brokers back.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyredcheckpointsfailing'

      # It is held while the judge is tried again, so that a lasting error notifies once.
      - alert: WhyredJudgeFailing
        expr: max by (project) (whyred_judge_stopped_components) > 0
        keep_firing_for: 30m
        labels: {service: whyred, severity: critical, audience: pipeline}
        annotations:
          summary: >-
            The judge of {{ $labels.project }} has an internal error, so its gate passes no failure.
          evidence_url: '{{ $externalURL }}{{ graphLink "whyred_judge_errors_total" }}'
          action: >-
            Report the traceback that the log has under `the judge failed`. A restart tries the
            judge again at once.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyredjudgefailing'
      - alert: WhyredJudgeBehind
        expr: max by (project) (whyred_judge_lag_seconds) > 60
        for: 5m
        labels: {service: whyred, severity: warning, audience: pipeline}
        annotations:
          summary: >-
            The judge of {{ $labels.project }} is {{ $value | humanizeDuration }} behind,
            so its gate is waiting.
          evidence_url: '{{ $externalURL }}{{ graphLink "whyred_judge_lag_seconds" }}'
          action: >-
            If the lag is not falling, add a worker, or split the project.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyredjudgebehind'
      - alert: WhyredRejectingEvents
        expr: sum by (place) (increase(whyred_events_rejected_total[15m])) > 0
        keep_firing_for: 15m
        labels: {service: whyred, severity: warning, audience: pipeline}
        annotations:
          summary: >-
            {{ $value | printf "%.0f" }} records at the {{ $labels.place }} were not valid events
            in 15 minutes.
          evidence_url: '{{ $externalURL }}{{ graphLink "whyred_events_rejected_total" }}'
          action: >-
            Read the reason in the job's log, or with `whyred dead-letters list`. Mend the
            producer, and send its results again.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyredrejectingevents'

      # Senders retry, so the burst of refusals around a restart is no cause for alarm.
      - alert: WhyredRefusingRequests
        expr: sum by (reason) (increase(whyred_requests_refused_total[5m])) > 0
        for: 15m
        keep_firing_for: 5m
        labels: {service: whyred, severity: warning, audience: pipeline}
        annotations:
          summary: >-
            {{ $value | printf "%.0f" }} requests were refused as {{ $labels.reason }} in 5 minutes,
            and this has gone on for 15.
          evidence_url: '{{ $externalURL }}{{ graphLink "whyred_requests_refused_total" }}'
          action: >-
            Read the reason in the client's log. The runbook has the remedy for each.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyredrefusingrequests'

      # After a week the project is taken to be retired.
      - alert: WhyredProjectSilent
        expr: |
          time() - max by (project) (max_over_time(whyred_project_last_heard_timestamp_seconds[30m]))
            > 6 * 3600
            < 7 * 86400
        for: 5m
        labels: {service: whyred, severity: warning, audience: pipeline}
        annotations:
          summary: "{{ $labels.project }} has sent nothing for {{ $value | humanizeDuration }}."
          evidence_url: '{{ $externalURL }}{{ graphLink "whyred_results_total" }}'
          action: >-
            If its CI has run, run `whyred doctor` on one of its runners, mend the URL or the
            token, and run `whyred flush` there.
          runbook_url: '{{ query "whyred:runbook:held" | first | label "url" }}#whyredprojectsilent'
