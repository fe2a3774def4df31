//! Follows services and configuration in Nacos, Eureka, Consul and Spring Cloud Config Server, set up by Spring's keys.
//!
//! There are two halves, each with settings that are read without opening a socket and a follower that runs
//! on Tokio until it is dropped:
//!
//! - [`DocumentSettings`] and [`Documents`], for configuration held in Nacos or a Config Server;
//! - [`RegistrySettings`] and [`Registry`], for the instances of services.
//!
//! A follower starts while its server is down, and keeps what it last knew through an outage.
//!
//! ```
//! let file = "eureka.client.service-url.defaultZone: http://127.0.0.1:8761/eureka";
//! let properties = tollgate_config::Sources::new().text("app.yml", file).load();
//! let settings = tollgate_discovery::RegistrySettings::read(&properties.root(), true);
//! assert_eq!(settings.to_string(), "Eureka at 127.0.0.1:8761");
//! ```

mod catalog;
mod config_server;
mod consul;
mod documents;
mod eureka;
mod followers;
mod foreign;
mod keys;
mod nacos;
mod outage;
mod registry;
mod server;
mod transport;

pub use catalog::{Catalog, Instance};
pub use documents::{Document, DocumentSettings, Documents, Format};
pub use registry::{Registry, RegistrySettings, Wanted};
