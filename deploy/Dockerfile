# From the checkout's root: docker build -f deploy/Dockerfile -t shunt .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo install --locked --path tools --root /built && strip /built/bin/shunt

FROM debian:bookworm-slim
COPY --from=build /built/bin/shunt /usr/local/bin/shunt
# Any user in group 0 may write here too, which suits platforms that choose the user.
RUN install -d -o 65532 -g 0 -m 0770 /var/lib/shunt
USER 65532:0
VOLUME /var/lib/shunt
WORKDIR /var/lib/shunt
ENV SHUNT_DATA=/var/lib/shunt/data
ENV SHUNT_LISTEN=0.0.0.0:8080
ENV SHUNT_CONTROL=0.0.0.0:8081
EXPOSE 8080 8081
ENTRYPOINT ["shunt"]
CMD ["serve"]
