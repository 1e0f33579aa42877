//! Strimzi: a component's `template` has the pod's fields under `pod`, and each container's beside it.

use super::{Assembly, Cursor, Search, with_likely_account};
use crate::object::Invalid;

impl<'a> Search<'_, 'a> {
    /// `component` is a part of a Kafka, such as `spec.kafka`, or another kind's whole `spec`.
    pub(super) fn strimzi(&mut self, component: &Cursor<'a>) -> Result<(), Invalid> {
        let template = component.get("template")?;
        let account = self.strimzi_account(component)?;
        let (for_build, for_pod): (Vec<&str>, Vec<&str>) = template
            .entries()
            .map(|(key, _)| key)
            .filter(|key| *key == "container" || key.ends_with("Container"))
            .partition(|key| *key == "buildContainer");
        // KafkaMirrorMaker2's schema has these fields too, but it builds nothing.
        let has_build = self.root.text("kind") == "KafkaConnect"
            && (template.has("buildPod") || !for_build.is_empty());
        let mut pods = vec![("pod", for_pod, account.clone())];
        if has_build {
            pods.push(("buildPod", for_build, account + "-build"));
        }
        for (key, containers, account) in pods {
            let fields = template.get(key)?;
            let pod = Assembly::build(&fields, &template, &[&fields], |pod| {
                pod.metadata = fields.get("metadata")?.read()?;
                for key in containers {
                    pod.add_container(&template.get(key)?, key, None)?;
                }
                pod.add_volumes_of(&fields)
            });
            self.add(&fields, pod.map(|pod| with_likely_account(pod, account)))?;
        }
        Ok(())
    }

    /// Strimzi names each account after the cluster and the component.
    fn strimzi_account(&self, component: &Cursor<'a>) -> Result<String, Invalid> {
        let kind = self.root.text("kind");
        let key = component.path.rsplit('/').next().unwrap_or_default();
        let suffix = match (kind.as_str(), key) {
            ("KafkaNodePool", _) => {
                let labels = self.root.get("metadata")?.get("labels")?;
                return Ok(labels.text("strimzi.io/cluster") + "-kafka");
            }
            ("KafkaConnect", _) => "connect",
            ("KafkaBridge", _) => "bridge",
            ("KafkaMirrorMaker", _) => "mirror-maker",
            ("KafkaMirrorMaker2", _) => "mirrormaker2",
            (_, "entityOperator") => "entity-operator",
            (_, "cruiseControl") => "cruise-control",
            (_, "kafkaExporter") => "kafka-exporter",
            (_, key) => key,
        };
        Ok(format!("{}-{suffix}", self.object_name()?))
    }
}
