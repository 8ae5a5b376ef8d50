FROM python:3.11.13-slim-bookworm AS base

FROM base AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY pipeline pipeline
COPY prometheus prometheus
COPY grafana grafana
COPY docs/runbook.md docs/
# Wheels only: the image has no compiler.
RUN python -m venv /opt/whyred && /opt/whyred/bin/pip install --only-binary :all: ".[worker,forges,kubernetes,otlp]"

FROM base
COPY --from=build /opt/whyred /opt/whyred
RUN useradd --uid 10001 --create-home --home-dir /var/lib/whyred whyred
USER 10001
WORKDIR /var/lib/whyred
ENV PATH=/opt/whyred/bin:$PATH
EXPOSE 8470 8471
ENTRYPOINT ["whyred"]
# This address needs tokens in the settings file, or --insecure.
CMD ["serve", "--listen", "0.0.0.0:8470"]
