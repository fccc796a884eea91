# From the repository's root:  docker build -f deploy/Dockerfile -t smelt .

FROM docker.io/library/debian:13-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-pip
COPY . /src
RUN --mount=type=cache,target=/root/.cache/smelt /src/deploy/root_filesystem.sh /image

FROM scratch
COPY --from=build /image /
# Any empty folder will do. Only one that COPY creates gets the owner.
COPY --from=build --chown=65532:65532 /image/tmp /var/lib/smelt
USER 65532:65532
# The daemon starts only once it is also given tokens, a client authority or --allow-anonymous.
ENV PATH=/opt/smelt/bin \
    HOME=/var/lib/smelt \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    SMELTD_LISTEN=0.0.0.0:7433 \
    SMELTD_METRICS_LISTEN=0.0.0.0:7434 \
    SMELTD_STORE=/var/lib/smelt/store \
    SMELTD_CACHE_DIR=/var/lib/smelt/cache
VOLUME /var/lib/smelt
EXPOSE 7433 7434
HEALTHCHECK --interval=10s --timeout=5s CMD ["/opt/smelt/bin/smeltd", "--probe"]
ENTRYPOINT ["/opt/smelt/bin/smeltd"]
