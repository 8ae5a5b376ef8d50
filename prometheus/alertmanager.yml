# To add whyred to an Alertmanager of your own, copy the one route under `routes`, the inhibit
# rules, the whyred receivers and the template. None of them touches another service's alerts.
templates:
  - templates/*.tmpl

route:
  receiver: default
  routes:
    - matchers: [service = whyred]
      receiver: whyred-pipeline
      # Findings of one origin are one notification, even of several kinds. The rules set `group`.
      group_by: [project, group, severity]
      group_wait: 30s
      group_interval: 5m
      repeat_interval: 12h
      routes:
        # An owner's own route goes first, as in:
        # - matchers: [owner = kernels]
        #   receiver: kernels-team
        - matchers: [audience = machines]
          receiver: whyred-machines
          routes: &digest
            - matchers: [severity = info]
              group_interval: 1h
              repeat_interval: 4d
        - matchers: [audience = tests]
          receiver: whyred-tests
          routes: *digest
        - matchers: [audience = changes]
          receiver: whyred-changes
        - matchers: [audience = pipeline]
          group_by: [alertname, project]

inhibit_rules:
  # An outage with no platform explains these throughout its project, and one with a platform
  # explains them on that platform. One with a signature touches only a few tests.
  - source_matchers: [alertname = WhyredFleetFailing, platform = "", signature = ""]
    target_matchers: &explained_by_an_outage
      - service = whyred
      - kind =~ "(host|device|change)_failing|(host|test)_slow|test_crashing|(test|job)_broken"
    equal: [project]
  - source_matchers: [alertname = WhyredFleetFailing, platform != "(several)", signature = ""]
    target_matchers: *explained_by_an_outage
    equal: [project, platform]
  - source_matchers: [alertname = WhyredHostFailing]
    target_matchers: [alertname =~ "Whyred(DeviceFailing|HostSlow)"]
    equal: [project, host]
  - source_matchers: [alertname =~ "Whyred(ServerDown|NoWorkers)"]
    target_matchers: [alertname =~ "Whyred(WorkerDown|Lagging|ProjectSilent)"]

# As they stand these tell nobody, and alerts show only in Alertmanager's own pages.
# examples/receivers.yml fills them in with Slack, e-mail and a webhook.
receivers:
  - name: default
  - name: whyred-machines
  - name: whyred-tests
  - name: whyred-pipeline
  # A change's author hears from `whyred why` in the job itself, so most teams leave this empty.
  - name: whyred-changes
