# The image that `make image` builds without Docker. `make image-check` shows that they are the same.
ARG GO_IMAGE=golang:1.26.8

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
    -ldflags "-s -w -X github.com/cordwood-io/cordwood/internal/version.release=$VERSION" \
    -o /out/ ./cmd/...

FROM scratch
COPY --from=build /out/ /
ENV PATH=/:/bin
USER 65532:65532
ENTRYPOINT ["/cordwood-operator"]
