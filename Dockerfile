# This image has a compiler, since faust-streaming has no wheel for arm64. The final one has none.
FROM python:3.11.13-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/whyred && /opt/whyred/bin/pip install --prefer-binary ".[worker,forges,kubernetes,parquet]"

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/whyred /opt/whyred
RUN useradd --uid 10001 --create-home --home-dir /var/lib/whyred whyred
USER 10001
WORKDIR /var/lib/whyred
ENV PATH=/opt/whyred/bin:$PATH
EXPOSE 8470 8471
ENTRYPOINT ["whyred"]
# This address needs tokens in the settings file, or --insecure.
CMD ["serve", "--listen", "0.0.0.0:8470"]
