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
            host, device, platform, job_name, signature, owner, group, summary, url
          ) (whyred_finding_info)
          or
          (finding:whyred_finding_info:held unless on () whyred_findings_current == 1)

      # `topk` picks one wording of a finding where two servers, or a restart, left two.
      - alert: WhyredFleetFailing
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="fleet_failing"})
        labels:
          # An empty value removes a label. These change while a finding is open, and as labels
          # would make it a new alert each time.
          <<: &labels {service: whyred, summary: "", url: "", group: ""}
          severity: critical
          audience: machines
        annotations:
          <<: &annotations
            summary: "{{ $labels.summary }}"
            evidence_url: "{{ $labels.url }}"
            group: "{{ $labels.group }}"
          runbook_url: docs/runbook.md#whyredfleetfailing

      - alert: WhyredHostFailing
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="host_failing"})
        labels: {<<: *labels, severity: warning, audience: machines}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredhostfailing

      - alert: WhyredDeviceFailing
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="device_failing"})
        labels: {<<: *labels, severity: warning, audience: machines}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyreddevicefailing

      - alert: WhyredHostSlow
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="host_slow"})
        labels: {<<: *labels, severity: info, audience: machines}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredhostslow

      - alert: WhyredJobBroken
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="job_broken"})
        labels: {<<: *labels, severity: critical, audience: tests}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredjobbroken

      - alert: WhyredTestBroken
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="test_broken"})
        labels: {<<: *labels, severity: critical, audience: tests}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredtestbroken

      - alert: WhyredTestCrashing
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="test_crashing"})
        labels: {<<: *labels, severity: warning, audience: tests}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredtestcrashing

      - alert: WhyredCardPoisoned
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="card_poisoned"})
        labels: {<<: *labels, severity: warning, audience: tests}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredcardpoisoned

      - alert: WhyredTestFlaky
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="test_flaky"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredtestflaky

      - alert: WhyredTestSlow
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="test_slow"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredtestslow

      - alert: WhyredOrderDependent
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="order_dependent"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredorderdependent

      - alert: WhyredToleranceTight
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="tolerance_tight"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredtolerancetight

      - alert: WhyredToleranceLoosened
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="tolerance_loosened"})
        labels: {<<: *labels, severity: info, audience: tests}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredtoleranceloosened

      - alert: WhyredChangeFailing
        expr: topk by (project, id) (1, finding:whyred_finding_info:held{kind="change_failing"})
        labels: {<<: *labels, severity: info, audience: changes}
        annotations:
          <<: *annotations
          runbook_url: docs/runbook.md#whyredchangefailing
