//! Configs that must be accepted, configs that must be refused, and mutations of a full one.

use crate::support::*;

/// Sets every key that a config has.
const FULL: &str = r#"
platform: kubernetes
strip: [fsGroup, runAsUser]
newNamespaces: warn
exemptNamespaces: [infra-*]
namespaces: [shop]
instance: tenure
shutdownDelay: 10s
restoreUsers: ["system:serviceaccount:backup:velero"]
sccs:
- apiVersion: security.openshift.io/v1
  kind: SecurityContextConstraints
  metadata:
    name: mine
    namespace: shop
    labels: {team: shop}
    annotations: {note: text}
    creationTimestamp: "2025-01-01T00:00:00Z"
    finalizers: [example.com/keep]
    generation: 1
    managedFields: [{manager: kubectl}]
    ownerReferences: [{name: owner}]
    resourceVersion: "7"
    selfLink: /mine
    uid: abc
  priority: 5
  allowPrivilegedContainer: false
  allowHostDirVolumePlugin: false
  allowHostNetwork: false
  allowHostPorts: false
  allowHostPID: false
  allowHostIPC: false
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  defaultAllowPrivilegeEscalation: false
  userNamespaceLevel: RequirePodLevel
  allowedCapabilities: [NET_BIND_SERVICE]
  defaultAddCapabilities: [CHOWN]
  requiredDropCapabilities: [KILL]
  seccompProfiles: [localhost/audit.json]
  allowedUnsafeSysctls: [kernel.msgmax]
  forbiddenSysctls: [net.*]
  allowedFlexVolumes: [{driver: example/lvm}]
  volumes: [flexVolume]
  runAsUser: {type: MustRunAsRange, uidRangeMin: 1000650000, uidRangeMax: 1000659999, uid: null}
  seLinuxContext: {type: MustRunAs, seLinuxOptions: {user: system_u, role: system_r, type: spc_t, level: "s0:c1,c0"}}
  fsGroup: {type: MustRunAs, ranges: [{min: 0, max: 65534}]}
  supplementalGroups: {type: MustRunAs, ranges: [{min: 1000, max: 1000}]}
  users: [alice]
  groups: [admins]
grants:
- scc: mine
  namespace: shop
  serviceAccount: database
  workload: StatefulSet/db
  podSelector: {matchLabels: {app: db}, matchExpressions: [{key: a.io/role, operator: In, values: [main]}]}
  reason: It owns its data
  keepDefaultUser: true
  expires: "2027-06-01T00:00:00Z"
  allow:
    privileged: true
    allowPrivilegeEscalation: true
    hostNetwork: true
    hostPID: true
    hostIPC: true
    hostUsers: true
    hostProcess: true
    runAsNonRoot: false
    readOnlyRootFilesystem: false
    runAsUser: [999]
    runAsGroup: [999]
    fsGroup: [999]
    supplementalGroups: [5]
    runAsUserName: [ContainerAdministrator]
    capabilities: [CHOWN]
    hostPort: [80]
    hostPath: [{pathPrefix: /var/log, readOnly: true}]
    volumes: [nfs]
    flexVolume: [example.com/nas]
    sysctls: [net.*]
    seccompProfile: [{type: Localhost, localhostProfile: a.json}]
    appArmorProfile: [{type: Localhost, localhostProfile: a}]
    seLinuxOptions: [{user: a_u, role: a_r, type: spc_t, level: s0}]
    procMount: [Unmasked]
    probeHost: [localhost]
    unset: [fsGroup]
sidecars: [{name: istio-proxy, uid: 1337}]
workloads: [{group: argoproj.io, kind: Rollout, resource: rollouts, template: /spec/template}]
tenancy:
  copyLabels: [example.com/team]
  capsule: true
  hncRoot: tenants
  resources: [{group: "", kind: Secret, resource: secrets}]
ownership:
  hive: warn
  hiveNamespace: multicluster
  tapms: deny
  tapmsNamespace: tapms
  eck: "off"
  eckConfigMap: eck.config
  requestLimit: 90s
  rules:
  - name: hosts
    action: warn
    warnUsers: [alice]
    sources:
    - group: example.com
      kind: Site
      resource: sites
      version: v1
      clusterScoped: false
      namespace: shop
      keys: ["{.spec.hosts[?(@.public == true)].name}"]
      lowercase: true
      except: [none]
      holder: "team {.metadata.labels['example.com/team']}"
certs: {caLifetime: 90d, leafLifetime: 1w, settleTime: 1m 30s, dir: /tls, clientCa: /ca.crt}
"#;

/// Reads YAML as Helm and the binary both do, with a bare `off` as false.
pub fn tree(yaml: &str) -> Value {
    serde_json::to_value(tenure::yaml::split(yaml).unwrap()[0].parse().unwrap().root).unwrap()
}

pub fn full() -> Value {
    tree(FULL)
}

fn with_scc(changes: &str) -> Value {
    let mut scc = tree(
        "{metadata: {name: s}, runAsUser: {type: RunAsAny}, seLinuxContext: {type: RunAsAny}}",
    );
    scc.as_object_mut()
        .unwrap()
        .append(tree(changes).as_object_mut().unwrap());
    json!({"sccs": [scc]})
}

fn with_source(changes: &Value) -> Value {
    let source = merged(
        tree("{group: a.io, kind: A, resource: as, keys: ['{.spec.a}']}"),
        changes.clone(),
    );
    json!({"ownership": {"rules": [{"name": "mine", "sources": [source]}]}})
}

fn with_key(key: &str) -> Value {
    with_source(&json!({"keys": [key]}))
}

pub fn good() -> Vec<Value> {
    let configs = [
        "{newNamespaces: off, ownership: {hive: off, tapms: off, eck: off}}",
        "{tenancy: , ownership: , certs: , sccs: , grants: , strip: , exemptNamespaces: , platform: }",
        "strip: none",
        "strip: [none]",
        "strip: []",
        "strip: 'fsGroup, runAsUser'",
        "strip: ['fsGroup,seLinuxOptions']",
        "{shutdownDelay: '0', certs: {caLifetime: 2years, leafLifetime: 1h30m, settleTime: 1500 ms}}",
        "{shutdownDelay: 0.5s, certs: {leafLifetime: 1h 30m}, ownership: {requestLimit: 0.25h}}",
        "certs: {caLifetime: 8s, leafLifetime: 4s, settleTime: 1s}",
        "certs: {caLifetime: 36500d}",
        "{sidecars: [{name: proxy, uid: 1.00065e+09}], grants: [{scc: anyuid, namespace: a}]}",
        "tenancy: {resources: [], copyLabels: [Cost_Center, app.kubernetes.io/part-of]}",
        "workloads: [{group: a.io, kind: A, resource: as, template: /spec/*/pods/*}, {group: a.io, kind: A, resource: as, template: /spec/0/a~1b}]",
        "workloads: [{group: apps, kind: Deployment, resource: deployments, template: /*}, {group: a.io, kind: Deployment, resource: others, template: /spec}]",
        "restoreUsers: [Jane Doe, 'oidc:jane@example.com']",
    ];
    let sccs = [
        "runAsUser: {type: MustRunAs, uid: 0}",
        "runAsUser: {type: MustRunAsRange, uidRangeMin: 0, uidRangeMax: 4294967295}",
        "{fsGroup: {type: RunAsAny, ranges: []}, seLinuxContext: {type: RunAsAny, seLinuxOptions: {level: ''}}}",
        "{allowedCapabilities: ['*'], volumes: ['*', cephFS], seccompProfiles: ['*'], forbiddenSysctls: ['*']}",
    ];
    let keys = [
        "{ $.spec.a }-{.spec.größe}",
        "{.spec['a.b/c'][0][-1][1:3][*]..name}",
        r#"{.spec.a[?(@.b[0] >= 1.5 && !(@.c || @['d'] != "it's [#"))].e}"#,
        "{.spec.a[?match(@.b, 'x.*') && length(@.c[0]) > count(@.d[*])]}",
        "{.spec.a[?@.b[?@.c == null]]['d', 'e']}",
    ];
    let tables = configs
        .map(tree)
        .into_iter()
        .chain(sccs.map(with_scc))
        .chain(keys.map(with_key));
    let cluster_wide = replaced(&full(), "/namespaces", json!([]));
    tables
        .chain([full(), cluster_wide])
        .chain(crate::docs::configs().iter().map(|text| tree(text)))
        .collect()
}

/// A config, and the end of the path that its error must name.
type BadCase = (Value, &'static str);

pub fn bad() -> Vec<BadCase> {
    [bad_settings(), bad_workloads(), bad_sccs(), bad_rules()].concat()
}

/// The config with the first item of a list repeated.
fn twice(mut config: Value, list: &str) -> Value {
    let list = config.pointer_mut(list).unwrap().as_array_mut().unwrap();
    list.push(list[0].clone());
    config
}

fn bad_settings() -> Vec<BadCase> {
    let configs = [
        ("stirp: ", "stirp"),
        ("strip: [none, fsGroup]", "strip"),
        ("strip: fsGroup runAsUser", "strip"),
        ("newNamespaces: on", "newNamespaces"),
        ("instance: My_Tenure", "instance"),
        ("exemptNamespaces: ['*']", "exemptNamespaces"),
        (
            "restoreUsers: ['system:serviceaccounts:velero']",
            "restoreUsers",
        ),
        (
            "restoreUsers: ['system:serviceaccount:velero']",
            "restoreUsers",
        ),
        ("grants: [{scc: anyid, namespace: a}]", "grants[0].scc"),
        (
            "grants: [{scc: anyuid, namespace: a, serviceAcount: b}]",
            "serviceAcount",
        ),
        ("sidecars: [{name: proxy, uid: 0}]", "sidecars[0].uid"),
        ("sidecars: [{name: istio_proxy, uid: 1}]", "name"),
        (
            "tenancy: {resources: [{group: v1, kind: Secret, resource: secrets}]}",
            "group",
        ),
        (
            "tenancy: {resources: [{kind: secret, resource: secrets}]}",
            "kind",
        ),
        (
            "tenancy: {resources: [{kind: Secret, resource: Secrets}]}",
            "resource",
        ),
        ("tenancy: {copyLabels: [tenure.dev/mode]}", "copyLabels"),
        ("tenancy: {hncRoot: ''}", "hncRoot"),
        ("ownership: {hiveNamespace: 'a:b'}", "hiveNamespace"),
        (
            "ownership: {requestLimit: 1h 1ms}",
            "ownership.requestLimit",
        ),
        ("ownership: {requestLimit: '0'}", "ownership.requestLimit"),
        (
            "ownership: {rules: [{name: mine, sources: []}]}",
            "rules[0].sources",
        ),
        ("shutdownDelay: 5", "shutdownDelay"),
        ("shutdownDelay: 5 secnods", "shutdownDelay"),
        ("shutdownDelay: 0.0001h", "shutdownDelay"),
        (
            "shutdownDelay: 18446744073709551615s 1000000000ns",
            "shutdownDelay",
        ),
        ("certs: {settleTime: 999ms}", "certs.settleTime"),
        ("certs: {leafLifetime: 3m59s}", "certs.leafLifetime"),
        ("certs: {leafLifetime: 6M}", "certs.caLifetime"),
        ("certs: {caLifetime: 100y}", "certs.caLifetime"),
    ];
    configs.map(|(text, path)| (tree(text), path)).into()
}

fn bad_workloads() -> Vec<BadCase> {
    let configs = [
        (
            "workloads: [{group: a.io/v1, kind: A, resource: as, template: /a}]",
            "group",
        ),
        (
            "workloads: [{kind: A, resource: as, template: spec.template}]",
            "template",
        ),
        (
            "workloads: [{group: apps/v1, kind: Deployment, resource: deployments, template: /a}]",
            "group",
        ),
        (
            "workloads: [{group: v1, kind: PodTemplate, resource: podtemplates, template: /template}]",
            "group",
        ),
        (
            "workloads: [{kind: A, resource: as, template: /a}, {group: '', kind: A, resource: bs, template: /b}]",
            "workloads[1].resource",
        ),
        (
            "workloads: [{group: apps, kind: Deployment, resource: deploys, template: /a}]",
            "workloads[0].resource",
        ),
        (
            "workloads: [{kind: Pod, resource: pods, template: /a}]",
            "workloads[0].kind",
        ),
    ];
    configs.map(|(text, path)| (tree(text), path)).into()
}

fn bad_sccs() -> Vec<BadCase> {
    let sccs = [
        ("kind: SecurityContextConstraint", "kind"),
        ("metadata: {name: s, lables: }", "lables"),
        ("runAsUser: {type: MustRunAs}", "runAsUser.type"),
        ("runAsUser: {type: RunAsAny, uid: 0}", "runAsUser.uid"),
        (
            "runAsUser: {type: MustRunAsRange, uidRangeMin: 0}",
            "runAsUser.uidRangeMin",
        ),
        (
            "runAsUser: {type: MustRunAsRange, uidRangeMin: 2, uidRangeMax: 1}",
            "runAsUser.uidRangeMax",
        ),
        (
            "seLinuxContext: {type: RunAsAny, seLinuxOptions: {type: spc_t}}",
            "seLinuxContext.seLinuxOptions",
        ),
        (
            "seLinuxContext: {type: MustRunAs, seLinuxOptions: {level: 's0,c1'}}",
            "level",
        ),
        ("fsGroup: {type: MustRunAsRange}", "type"),
        ("fsGroup: {ranges: [{min: 1, max: 2}]}", "fsGroup.ranges"),
        ("fsGroup: {type: MustRunAs, ranges: [{max: 2}]}", "ranges"),
        (
            "supplementalGroups: {type: MustRunAs, ranges: [{min: 2, max: 1}]}",
            "supplementalGroups.ranges[0].max",
        ),
        (
            "requiredDropCapabilities: [CAP_KILL]",
            "requiredDropCapabilities",
        ),
        (
            "requiredDropCapabilities: ['*']",
            "requiredDropCapabilities",
        ),
        ("volumes: [configmap]", "volumes"),
        ("seccompProfiles: [RuntimeDefault]", "seccompProfiles"),
        ("forbiddenSysctls: [kernal.*]", "forbiddenSysctls"),
    ];
    let mut cases = vec![(twice(with_scc("{}"), "/sccs"), "sccs[1].metadata.name")];
    cases.extend(sccs.map(|(text, path)| (with_scc(text), path)));
    cases
}

fn bad_rules() -> Vec<BadCase> {
    let sources = [
        ("keys: []", "sources[0].keys"),
        ("group: a.io/v1", "group"),
        ("{group: '', kind: Pod, resource: pods}", "sources[0].kind"),
        (
            "{group: hive.openshift.io, kind: ClusterClaim, resource: clusterclaims, version: v1}",
            "sources[0].kind",
        ),
        ("holder: ''", "sources[0].holder"),
    ];
    let keys = [
        "{.a",
        "{..a}",
        "{.a[?@.b == $.c]}",
        "{.a.b-c}",
        "{.a[?@.b = 1]}",
        "{.a[?@.b[*] == 1]}",
        "{.a;}",
    ];

    let named = |name: &str| replaced(&with_key("{.a}"), "/ownership/rules/0/name", json!(name));
    let mut cases = vec![
        (twice(named("mine"), "/ownership/rules"), "rules[1].name"),
        (named("tapms-xname"), "rules[0].name"),
        (named("hive-pool-approval"), "rules[0].name"),
    ];
    cases.extend(sources.map(|(text, path)| (with_source(&tree(text)), path)));
    cases.extend(keys.map(|key| (with_key(key), "sources[0].keys[0]")));
    cases
}

/// A JSON pointer to every value inside a tree.
pub fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(mapping) => mapping
            .iter()
            .map(|(key, child)| (format!("/{key}"), child))
            .collect(),
        _ => items(value)
            .iter()
            .enumerate()
            .map(|(index, child)| (format!("/{index}"), child))
            .collect(),
    };
    let mut all = Vec::new();
    for (step, child) in children {
        all.extend(pointers(child).iter().map(|rest| format!("{step}{rest}")));
        all.push(step);
    }
    all
}

fn replaced(config: &Value, pointer: &str, value: Value) -> Value {
    let mut config = config.clone();
    *config.pointer_mut(pointer).unwrap() = value;
    config
}

/// The config with the key at `pointer` misspelt, unless that is an item of a list.
pub fn misspelt(config: &Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    let mut config = config.clone();
    let mapping = config.pointer_mut(parent).unwrap().as_object_mut()?;
    let value = mapping.remove(key).unwrap();
    mapping.insert(format!("{key}x"), value);
    Some(config)
}

/// The config with another value at `pointer`, which may or may not be valid.
pub fn corrupted(config: &Value, pointer: &str, random: &mut fastrand::Rng) -> Value {
    let value = match config.pointer(pointer).unwrap() {
        Value::String(text) if random.u8(..4) > 0 => {
            let mut characters: Vec<char> = text.chars().collect();
            let start = random.usize(..=characters.len());
            let end = characters.len().min(start + random.usize(..2));
            characters.splice(
                start..end,
                random
                    .choice("aZ09 .,:/-_*~'[(é".chars().collect::<Vec<_>>())
                    .filter(|_| random.u8(..4) > 0),
            );
            json!(String::from_iter(characters))
        }
        Value::Number(_) if random.bool() => random
            .choice([json!(0), json!(-1), json!(1.5), json!(1_u64 << 32)])
            .unwrap(),
        _ => random
            .choice(items(&json!([null, false, 7, "", "text", [], [null], {}])))
            .unwrap()
            .clone(),
    };
    replaced(config, pointer, value)
}
