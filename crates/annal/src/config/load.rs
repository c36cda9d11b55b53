//! Lays the flags over the file's settings, and checks the result.

use std::fs;
use std::path::{Path, PathBuf};

use annal_wire::line_protocol::{self, QualityRule, Scheme};
use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::http::uri::Authority;
use bytesize::ByteSize;
use clap::{ArgMatches, Args, FromArgMatches};

use super::{Config, MIN_MEMORY, QualityScheme, bytes};
use crate::access::entries;
use crate::retention::settings;
use crate::tls;
use crate::token::Token;

impl Config {
    fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path)?;
        // The parser's own report quotes the line, which may hold the token.
        toml::from_str(&text).map_err(|error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            anyhow!("line {}: {}", 1 + before.filter(|&byte| byte == b'\n').count(), error.message())
        })
    }

    /// The same flags, over the files as they are now.
    pub fn load_again(&self) -> Result<Self> {
        Flags(self.flags.clone()).load()
    }

    fn line_options(&self) -> Result<line_protocol::Options> {
        let quality = match (self.influx_quality.as_deref(), self.influx_quality_scheme) {
            (None, None) => QualityRule::default(),
            (Some(""), _) => QualityRule::off(),
            (Some(name), Some(QualityScheme::Ua)) => QualityRule::named(name, Scheme::Ua),
            (Some(name), Some(QualityScheme::Da)) => QualityRule::named(name, Scheme::Da),
            _ => {
                bail!("set influx_quality and influx_quality_scheme together: 0 is Good in ua, but Bad in da")
            }
        };
        Ok(line_protocol::Options {
            limits: self.write_limits(),
            quality,
            templates: self.influx_templates.iter().map(|text| text.parse()).collect::<Result<_, _>>()?,
            ignored_tags: self.influx_ignored_tags.clone(),
        })
    }
}

/// The flags that were given, to be laid over the file's settings.
pub struct Flags(ArgMatches);

impl Flags {
    pub fn load(self) -> Result<Config> {
        let mut config = match self.0.get_one::<PathBuf>("file") {
            Some(path) => Config::read(path).with_context(|| path.display().to_string())?,
            None => Config::default(),
        };
        let configured_file = config.token_file.take();
        ensure!(configured_file.is_none() || config.token.is_none(), "set token or token_file, not both");
        config.update_from_arg_matches(&self.0)?;

        let single = match (Token::find(config.token_file.as_deref())?, configured_file) {
            (None, Some(path)) => Token::find(Some(&path))?,
            (found, _) => found.or(config.token.take()),
        };
        config.token_entries = entries::gather(single, &config.tokens)?;
        for address in [config.listen].into_iter().chain(config.iotdb_listen) {
            ensure!(
                address.ip().to_canonical().is_loopback() || !config.token_entries.is_empty(),
                "{address} is not a loopback address, so it needs a token: set ANNAL_TOKEN, or give --token-file"
            );
        }
        ensure!(
            config.memory >= MIN_MEMORY,
            "memory is {}, but must be at least {MIN_MEMORY}",
            config.memory
        );
        let is_bare_host = |name: &&String| name.parse::<Authority>().is_ok_and(|it| it.host() == *name);
        if let Some(name) = config.allowed_hosts.iter().find(|name| !is_bare_host(name)) {
            bail!("allowed_hosts has {name:?}, but takes host names alone, with no scheme or port");
        }
        ensure!(config.audit_size >= ByteSize::mib(1), "audit_size must be at least 1MiB");
        ensure!(
            config.max_object.as_u64() <= annal_store::MAX_OBJECT_BYTES,
            "max_object can be at most {}",
            ByteSize(annal_store::MAX_OBJECT_BYTES)
        );
        let limits = [
            ("max_object", bytes(config.max_object)),
            ("pack_size", bytes(config.pack_size)),
            ("max_body", bytes(config.max_body)),
            ("max_decompressed", bytes(config.max_decompressed)),
            ("max_labels", config.max_labels),
            ("max_label_name", bytes(config.max_label_name)),
            ("max_label_value", bytes(config.max_label_value)),
            ("max_active_series", config.max_active_series.unwrap_or(1)),
            ("max_sampled_reply", config.max_sampled_reply.map_or(1, bytes)),
            ("max_query_memory", config.max_query_memory.map_or(1, bytes)),
        ];
        if let Some((key, _)) = limits.iter().find(|(_, limit)| *limit == 0) {
            bail!("{key} is 0, which would refuse everything; for no practical limit, give a large number");
        }
        let (url, token_file) = (config.replicate_to.take(), config.replica_token_file.take());
        crate::replication::settings::gather(&mut config.replicas, url, token_file, &config.forget_replicas)?;
        config.lines = config.line_options()?;
        config.kept =
            settings::gather(config.retention, &config.retention_rules, config.quota, config.when_full)?;
        config.check_shipping()?;
        config.tls_identity = tls::read_identity(config.tls_cert.as_deref(), config.tls_key.as_deref())?;
        ensure!(
            config
                .ha_replica_label
                .as_deref()
                .is_none_or(|it| !["", "__name__", &config.ha_cluster_label].contains(&it)),
            "ha_replica_label cannot be empty, __name__ or the same as ha_cluster_label"
        );
        config.flags = self.0;
        Ok(config)
    }
}

impl Args for Flags {
    fn augment_args(command: clap::Command) -> clap::Command {
        Self::augment_args_for_update(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Config::augment_args_for_update(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}
