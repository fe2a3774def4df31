//! Instances and settings that come from registries, DNS and Config Server.

mod config_server;
mod consul;
mod dns;
mod eureka;
mod following;
mod nacos;
