//! `make demo`: starts a control plane with Tenure, shows its four behaviours, and cleans up.

mod support;

use support::*;

fn main() {
    assert!(
        process::has_tools(&["etcd", "kube-apiserver", "kubectl", "helm"]),
        "the demo needs a control plane"
    );
    println!("Starting etcd and kube-apiserver on loopback, and installing the chart...");
    let plane = ControlPlane::start();
    plane.api.define(&claim_crd());
    let _tenure = Install::running(&plane, json!({}), 2);
    let files = [
        (
            "namespace.yaml",
            merged(namespace("shop"), tenant("retail")),
        ),
        ("agent.yaml", deployment("shop", "agent", privileged())),
        ("web.yaml", pod("shop", "web", fs_group(1000))),
        ("first.yaml", claim("shop", "first", "prod-east")),
        ("second.yaml", claim("shop", "second", "prod-east")),
    ];
    for (name, object) in files {
        write(plane.directory(), name, object.to_string());
    }
    let show = |command: &str, code: i32| {
        let output = plane
            .shell(&format!("{command} 2>&1"), "")
            .exits(code)
            .stdout;
        println!("$ {command}\n{}", output.trim_end());
        output
    };

    println!("\n== A new namespace of the tenant `retail` gets a mode and a range of its own");
    show("kubectl create -f namespace.yaml", 0);
    show(
        "kubectl describe namespace shop | grep -E 'tenure.dev|openshift.io'",
        0,
    );

    println!("\n== 1. A privileged Deployment is refused at apply, with the way out");
    let refusal = show("kubectl apply -f agent.yaml", 1);
    show(refusal.lines().last().unwrap().trim(), 0);
    show("kubectl apply -f agent.yaml", 0);
    show("kubectl get grants", 0);
    show("kubectl delete grant shop.deployment.agent", 0);
    wait_until("the grant to go", || {
        at_once(8, |_| {
            plane
                .api
                .dry()
                .create(&merged(
                    pod("shop", "p", privileged()),
                    labels(json!({"app": "agent"})),
                ))
                .code
        }) == [403; 8]
    });

    println!("\n== 2. A pod's `fsGroup: 1000` gives way to the namespace's group");
    show("kubectl apply -f web.yaml", 0);
    show(
        "kubectl get pod web -n shop -o jsonpath='{.spec.securityContext}'",
        0,
    );

    println!("\n== 3. The pod has its tenant's label");
    show("kubectl get pods -n shop -L tenure.dev/tenant", 0);

    println!("\n== 4. A cluster gets no second owner");
    show("kubectl apply -f first.yaml", 0);
    show("kubectl apply -f second.yaml", 1);
    println!("\nCleaning up.");
}
