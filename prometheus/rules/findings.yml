# One alert for each open finding. The judge has weighed the evidence, so no rule waits.
groups:
  - name: whyred-findings
    rules:
      # While no server can say what is open (it is down, or catching up), this rule repeats its
      # own last answer, so that no alert resolves and fires again.
      - record: finding:whyred_finding_info:held
        expr: |
          max by (
            project, id, kind, suite, test, variant, after, measurement, branch, change,
            host, device, platform, job_name, signature, owner, group, summary, url,
            error, machines, code, code_url, run_url, left_out, runbook
          ) (whyred_finding_info)
          or
          (finding:whyred_finding_info:held unless on () whyred_findings_current == 1)

      # The notification in which each group's new findings are sent, as `sent_as`. It is:
      # 1. the one in which some of the group were sent already;
      # 2. else one for the whole hour, if over 5 groups of a kind are new within 10 minutes;
      # 3. else the group's own.
      - record: group:whyred_finding_info:sent
        expr: |
          topk by (project, group) (1, group by (project, group, sent_as) (
            finding:whyred_finding_info:held
            * on (project, id) group_left (sent_as)
            topk by (project, id) (1, finding:whyred_finding_info:sent)
          ))
          or on (project, group)
          group by (project, group) (
            finding:whyred_finding_info:held
            and on (project, kind)
            count by (project, kind) (group by (project, kind, group) (
              finding:whyred_finding_info:held
              unless on (project, group) finding:whyred_finding_info:sent < time() - 600
            )) > 5
          ) * on () group_left (sent_as) label_replace(
            count_values("hour", floor(vector(time() / 3600))), "sent_as", "burst-$1", "hour", "(.+)"
          )
          or on (project, group)
          label_replace(
            group by (project, group) (finding:whyred_finding_info:held),
            "sent_as", "$1", "group", "(.+)"
          )

      # Each finding with its `sent_as`, which it keeps even if the judge moves it to another group:
      # a new label would resolve its alert. The value is the time when it was first seen.
      - record: finding:whyred_finding_info:sent
        expr: |
          topk by (project, id) (1, finding:whyred_finding_info:held)
          * on (project, id) group_left (sent_as)
          topk by (project, id) (1, finding:whyred_finding_info:sent)
          or on (project, id)
          topk by (project, id) (1, finding:whyred_finding_info:held) * time()
          * on (project, group) group_left (sent_as)
          topk by (project, group) (1, group:whyred_finding_info:sent)

      # Here and above, `topk` picks one series where two servers, or a restart, left two.
      - alert: WhyredFleetFailing
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="fleet_failing"})
        labels:
          <<: &labels
            service: whyred
            group: "{{ $labels.sent_as }}"
            # An empty value removes a label. These change while a finding is open, and as labels
            # would make it a new alert each time.
            summary: ""
            url: ""
            error: ""
            machines: ""
            code: ""
            code_url: ""
            run_url: ""
            left_out: ""
            runbook: ""
            sent_as: ""
          severity: critical
          audience: machines
        annotations:
          <<: &annotations
            summary: "{{ $labels.summary }}"
            subject: >-
              {{ with $labels }}{{ or .test .job_name .host (and .change .code) .platform }}
              {{- with .device }} card {{ . }}{{ end }}{{ end }}
            evidence_url: "{{ $labels.url }}"
            findings_url: '{{ reReplaceAll "/finding[?]([^&]*)&.*" "/findings?$1" $labels.url }}'
            group: "{{ $labels.group }}"
            error: "{{ $labels.error }}"
            machines: "{{ $labels.machines }}"
            code: "{{ $labels.code }}"
            code_url: "{{ $labels.code_url }}"
            run_url: "{{ $labels.run_url }}"
            left_out: "{{ $labels.left_out }}"
          action: >-
            Mend or roll back what the error depends on, such as a mirror, shared storage or a new
            image. Then run the red jobs again. Drain no hosts.
          runbook_url: '{{ $labels.runbook }}#whyredfleetfailing'

      - alert: WhyredHostFailing
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="host_failing"})
        labels: {<<: *labels, severity: warning, audience: machines}
        annotations:
          <<: *annotations
          action: >-
            Check the host's disk, kernel log and driver, and drain it if whyred's overview lists
            it. After the repair, run `whyred reset --host HOST`.
          runbook_url: '{{ $labels.runbook }}#whyredhostfailing'

      - alert: WhyredDeviceFailing
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="device_failing"})
        labels: {<<: *labels, severity: warning, audience: machines}
        annotations:
          <<: *annotations
          action: >-
            Take the card out of the runner's visible devices, and reset or replace it. Then run
            `whyred reset --host HOST --device CARD`.
          runbook_url: '{{ $labels.runbook }}#whyreddevicefailing'

      - alert: WhyredHostSlow
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="host_slow"})
        labels: {<<: *labels, severity: info, audience: machines}
        annotations:
          <<: *annotations
          action: >-
            Check the host for throttling, a degraded link, a slow disk or other work.
          runbook_url: '{{ $labels.runbook }}#whyredhostslow'

      - alert: WhyredJobBroken
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="job_broken"})
        labels: {<<: *labels, severity: critical, audience: tests}
        annotations:
          <<: *annotations
          action: >-
            Revert or fix the commit that broke the job. Until then its tests do not run, and the
            gate fails every change for which it dies.
          runbook_url: '{{ $labels.runbook }}#whyredjobbroken'

      - alert: WhyredTestBroken
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="test_broken"})
        labels: {<<: *labels, severity: critical, audience: tests}
        annotations:
          <<: *annotations
          action: >-
            Revert or fix the commit that broke the test. Running jobs again will not help.
          runbook_url: '{{ $labels.runbook }}#whyredtestbroken'

      - alert: WhyredTestCrashing
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="test_crashing"})
        labels: {<<: *labels, severity: warning, audience: tests}
        annotations:
          <<: *annotations
          action: >-
            Skip the test until it is fixed, since quarantine does not stop a crash. Run it alone
            with core dumps on.
          runbook_url: '{{ $labels.runbook }}#whyredtestcrashing'

      - alert: WhyredCardPoisoned
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="card_poisoned"})
        labels: {<<: *labels, severity: warning, audience: tests}
        annotations:
          <<: *annotations
          action: >-
            Fix this test, not those that fail after it. Meanwhile, run it in a process of its own.
          runbook_url: '{{ $labels.runbook }}#whyredcardpoisoned'

      - alert: WhyredTestFlaky
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="test_flaky"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          action: >-
            Fix the test, or take it off the gate with `whyred quarantine add TEST --reason WHY`.
          runbook_url: '{{ $labels.runbook }}#whyredtestflaky'

      - alert: WhyredTestSlow
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="test_slow"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          action: >-
            Mend the regression. If the test is meant to do more now, use `whyred mute`.
          runbook_url: '{{ $labels.runbook }}#whyredtestslow'

      - alert: WhyredOrderDependent
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="order_dependent"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          action: >-
            Run the two tests in that order in one process, and make the first restore what it
            leaves behind.
          runbook_url: '{{ $labels.runbook }}#whyredorderdependent'

      - alert: WhyredToleranceTight
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="tolerance_tight"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          action: >-
            Find where accuracy was lost, before the test turns flaky.
          runbook_url: '{{ $labels.runbook }}#whyredtolerancetight'

      - alert: WhyredToleranceLoosened
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="tolerance_loosened"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          action: >-
            Ask the author to restore the limits that were not needed.
          runbook_url: '{{ $labels.runbook }}#whyredtoleranceloosened'

      - alert: WhyredChangeFailing
        expr: topk by (project, id) (1, finding:whyred_finding_info:sent{kind="change_failing"})
        labels: {<<: *labels, severity: info, audience: changes}
        annotations:
          <<: *annotations
          action: >-
            Leave it to the change's author. Running it again will not help.
          runbook_url: '{{ $labels.runbook }}#whyredchangefailing'
