# Put these in place of the empty receivers of the same names in alertmanager.yml.
# The files in /run/secrets are those that docker-compose.yml passes.
receivers:
  - name: whyred-machines
    slack_configs:
      - api_url_file: /run/secrets/slack-webhook-url
        channel: "#ci-machines"
        send_resolved: true
        title: '{{ template "whyred.slack.title" . }}'
        fallback: '{{ template "whyred.slack.title" . }}'
        text: '{{ template "whyred.slack.text" . }}'
        # Leaves out `text`, so that the * and _ of a test's name are not read as formatting.
        mrkdwn_in: [pretext]

  - name: whyred-tests
    email_configs:
      - to: test-owners@example.com
        from: whyred@example.com
        smarthost: smtp.example.com:587
        auth_username: whyred@example.com
        auth_password_file: /run/secrets/smtp-password
        send_resolved: true
        headers:
          Subject: '{{ template "whyred.title" . }}'
        html: '{{ template "whyred.email.html" . }}'

  - name: whyred-pipeline
    webhook_configs:
      - url: https://hooks.example.com/whyred
        send_resolved: true
