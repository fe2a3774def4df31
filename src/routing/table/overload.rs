//! `tollgate.overload`: how busy the node may get.

use tollgate_config::Node;

use crate::setting::{Declarations, Defaulted, Form, Number, Setting};

const OVERLOAD: Setting<Form> = Setting::new(
    "overload",
    Form::Group(&[&MAX_CONNECTIONS, &MAX_CONNECTIONS_PER_IP, &MAX_IN_FLIGHT, &CPU, &MEMORY]),
    "Protects the node itself",
);
const COUNT: Number<usize> = Number(1, 100_000_000);
const MAX_CONNECTIONS: Defaulted<Number<usize>> =
    Setting::new("max-connections", COUNT, "Open connections").or(100_000);
const MAX_CONNECTIONS_PER_IP: Setting<Number<usize>> =
    Setting::new("max-connections-per-ip", COUNT, "Open connections from one address");
const MAX_IN_FLIGHT: Setting<Number<usize>> = Setting::new("max-in-flight", COUNT, "Requests in flight");
const CPU: Setting<Form> = Setting::new("cpu", Form::Percentage, "Percent of the workers' cores");
const MEMORY: Setting<Form> =
    Setting::new("memory", Form::Percentage, "Percent of the cgroup's or the machine's memory");

pub(crate) struct Overload {
    pub(crate) max_connections: usize,
    pub(crate) max_connections_per_ip: Option<usize>,
    pub(crate) max_in_flight: Option<usize>,
    /// Percentages.
    pub(crate) cpu: Option<f64>,
    pub(crate) memory: Option<f64>,
}

impl Overload {
    pub(crate) const SETTINGS: Declarations = &[&OVERLOAD];

    pub(crate) fn read(own: &Node<'_>) -> Self {
        let node = &OVERLOAD.node(own);
        let percentage = |setting: Setting<Form>| {
            setting.value(node)?.convert(|text| {
                let number = text.trim_end_matches('%').trim().parse().ok();
                number
                    .filter(|number| (1.0..=100.0).contains(number))
                    .ok_or("write a percentage from 1 to 100")
            })
        };
        Self {
            max_connections: MAX_CONNECTIONS.read(node),
            max_connections_per_ip: MAX_CONNECTIONS_PER_IP.read(node),
            max_in_flight: MAX_IN_FLIGHT.read(node),
            cpu: percentage(CPU),
            memory: percentage(MEMORY),
        }
    }
}
