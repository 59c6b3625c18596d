# chferry as an Airbyte destination; see docs/airbyte-destination.md.
#   docker build --platform linux/amd64 --tag REGISTRY/destination-chferry:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package chferry

# The platform starts a connector under `sh -c`, and also needs `sleep` and `mv`.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --home-dir /airbyte --create-home airbyte
COPY --from=build /source/target/release/chferry /usr/local/bin/chferry

USER airbyte
WORKDIR /airbyte
ENV CHFERRY_DATA_DIR=/tmp/chferry
# The platform runs this variable, and ignores ENTRYPOINT.
ENV AIRBYTE_ENTRYPOINT="/usr/local/bin/chferry airbyte"
ENTRYPOINT ["/usr/local/bin/chferry", "airbyte"]
