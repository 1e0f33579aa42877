CONTROL_PLANE := etcd kube-apiserver kube-controller-manager kubectl helm
IMAGE ?= tenure:$(shell sed -n 's/^appVersion: //p' charts/tenure/Chart.yaml)
BUILDER ?= $(firstword $(foreach tool,buildah podman docker,$(shell command -v $(tool))) buildah)
TARGET ?= $(shell rustc --print host-tuple)
WITH_TOOLS := PATH="$${XDG_CACHE_HOME:-$$HOME/.cache}/tenure-tools/bin:$$PATH"
# Some tests hold over a thousand connections.
MORE_FILES := ulimit -n "$$(ulimit -Hn)" 2>/dev/null
# Has Helm, kubectl and the control plane spend memory to save CPU.
LESS_GC := GOGC=400
# Cluster tests wait about as much as they work, so more of them run at once than there are cores.
CLUSTER_TESTS_AT_ONCE ?= 6
# A few of the others wait too.
QUICK_TESTS_AT_ONCE ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)

.PHONY: run quick test test-oldest test-node demo bench soak fuzz lint docs snapshots static image

# Serve on loopback, with no cluster.
run:
	cargo run --locked -- serve --standalone

# The unit tests, and the tests that need no cluster.
quick:
	@tests/tools.sh helm kubectl docker-registry
	$(MORE_FILES); $(LESS_GC) cargo test --locked --lib --test offline -- --test-threads=$(QUICK_TESTS_AT_ONCE)

test: quick
	@tests/tools.sh $(CONTROL_PLANE)
	$(MORE_FILES); $(LESS_GC) cargo test --locked --test cluster -- --test-threads=$(CLUSTER_TESTS_AT_ONCE)

# The chart on Kubernetes 1.30 with Helm 3: the tests that lean most on the API server's or Helm's behaviour.
OLDEST_TESTS ?= chart:: conditions:: subresources:: scoped::two_ status::status_ grants:: namespaces::a_tenant \
	namespaces::someone pods::pods_are pods::what_was pods::a_stored ownership::the_built_in_rules_hold_as \
	ownership::eck_ certificates::replicas_agree
test-oldest:
	@tests/tools.sh etcd
	@TENURE_OLDEST=1 CI=true tests/tools.sh $(filter-out etcd,$(CONTROL_PLANE))
	$(MORE_FILES); TENURE_OLDEST=1 $(LESS_GC) cargo test --locked --test cluster -- --test-threads=$(CLUSTER_TESTS_AT_ONCE) $(OLDEST_TESTS)

# The image under a real kubelet, as root. For a quick run: make test-node PROFILE=dev TESTS=install::
test-node:
	$(MORE_FILES); PROFILE=$(PROFILE) tests/node/run.sh $(TESTS)

demo:
	@tests/tools.sh $(CONTROL_PLANE)
	@cargo test --locked --quiet --test demo

bench:
	@tests/tools.sh $(CONTROL_PLANE) opa conftest docker-registry
	@$(MORE_FILES); cargo bench --locked --quiet --bench bench -- $(PARTS)

# The races, rotations and random cases at full length. `make test` runs a short round of each.
soak:
	@TENURE_SOAK=1 $(MAKE) --no-print-directory bench PARTS=soak
	$(MORE_FILES); TENURE_SOAK=1 cargo test --locked --test offline --test cluster -- --test-threads=1

fuzz:
	tests/fuzz/run.sh

.PHONY: lint-scripts
lint: lint-scripts
	@tests/tools.sh helm
	cargo fmt --check
	@# cargo fmt misses the modules that a macro declares.
	rustfmt --check --edition 2024 src/rules/pod_security/checks/*.rs
	cargo clippy --locked --all-targets --test demo --test node -- --deny warnings
	cargo check --locked
	$(WITH_TOOLS) helm lint --strict charts/tenure

# actionlint also runs shellcheck on the workflows' steps, and holds their use of action.yml against that file.
lint-scripts:
	@tests/tools.sh actionlint shellcheck
	$(WITH_TOOLS) actionlint
	$(WITH_TOOLS) shellcheck --external-sources --source-path=SCRIPTDIR .ci/run action/*.sh release/*.sh tests/package.sh tests/release/*.sh

# Rewrite the parts of the docs that are generated from the code.
docs:
	UPDATE_DOCS=1 cargo test --locked --test offline docs::

# Rewrite the snapshots of the reports, the denials and the chart. Review the diff.
snapshots:
	@tests/tools.sh helm
	INSTA_UPDATE=always cargo test --locked --test offline snapshots::

# The binary that goes in the image.
static:
	RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --target $(TARGET)
	mkdir -p target/image
	cp target/$(TARGET)/release/tenure target/image/

image: static
	cp LICENSE target/image/
	python3 release/notices.py $(TARGET) target/image
	$(BUILDER) build --file Containerfile --tag $(IMAGE) target/image
