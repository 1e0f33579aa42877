# `make image` builds the static binary, and passes its directory as the context.
FROM scratch
# With the pattern, a context that holds only the binary builds too.
COPY tenure LICENSE* /
USER 65532:65532
ENTRYPOINT ["/tenure"]
