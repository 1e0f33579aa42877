# `make image` builds the static binary, and passes its directory as the context.
FROM scratch
COPY tenure /tenure
USER 65532:65532
ENTRYPOINT ["/tenure"]
