//! Every setting the server knows, and what it does about each.

/// What the server does about a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    Honoured,
    /// It tunes the JVM or ZooKeeper's Java internals.
    JvmOnly,
    /// The server does the job another way, for this reason.
    Superseded(&'static str),
    /// It asks for a feature that is not implemented, unless it has one of the harmless values.
    Refused {
        feature: &'static str,
        harmless: &'static [&'static str],
    },
}

use Treatment::{Honoured, JvmOnly, Superseded};

const fn refused(feature: &'static str, harmless: &'static [&'static str]) -> Treatment {
    Treatment::Refused { feature, harmless }
}

/// The security keys that are honoured. Writing one where it would be ignored is an error.
const SECURITY: &str = "\
    secureClientPort secureClientPortAddress client.portUnification client.certReload sslQuorum \
    portUnification sslQuorumReloadCertFiles admin.forceHttps admin.portUnification \
    admin.needClientAuth X509AuthenticationProvider.superUser \
    ssl.keyStore.location ssl.keyStore.password ssl.keyStore.passwordPath ssl.keyStore.type \
    ssl.trustStore.location ssl.trustStore.password ssl.trustStore.passwordPath \
    ssl.trustStore.type ssl.clientAuth ssl.protocol ssl.enabledProtocols ssl.ciphersuites \
    ssl.hostnameVerification ssl.clientHostnameVerification ssl.allowReverseDnsLookup \
    ssl.quorum.keyStore.location ssl.quorum.keyStore.password ssl.quorum.keyStore.passwordPath \
    ssl.quorum.keyStore.type ssl.quorum.trustStore.location ssl.quorum.trustStore.password \
    ssl.quorum.trustStore.passwordPath ssl.quorum.trustStore.type ssl.quorum.clientAuth \
    ssl.quorum.protocol ssl.quorum.enabledProtocols ssl.quorum.ciphersuites \
    ssl.quorum.hostnameVerification ssl.quorum.clientHostnameVerification \
    ssl.quorum.allowReverseDnsLookup \
    java.security.auth.login.config java.security.krb5.conf sasl.serverconfig superUser \
    superUser.* SASLAuthenticationProvider.superPassword allowSaslFailedClients \
    sessionRequireClientSASLAuth enforce.auth.enabled enforce.auth.schemes \
    security.auth_to_local kerberos.removeHostFromPrincipal kerberos.removeRealmFromPrincipal \
    quorum.auth.enableSasl quorum.auth.learnerRequireSasl quorum.auth.serverRequireSasl \
    quorum.auth.learner.saslLoginContext quorum.auth.server.saslLoginContext \
    quorum.auth.kerberos.servicePrincipal audit.enable zabra.auditFile";

/// Names are separated by spaces, and `*` stands for any ending. A whole name wins over a `*`.
pub(crate) const KEYS: &[(Treatment, &str)] = &[
    (
        Honoured,
        "dataDir dataLogDir datadir.autocreate db.autocreate autopurge.snapRetainCount \
         tickTime initLimit syncLimit server.* group.* weight.* dynamicConfigFile peerType \
         standaloneEnabled reconfigEnabled quorumListenOnAllIPs \
         clientPort clientPortAddress clientPortListenBacklog maxClientCnxns maxCnxns \
         minSessionTimeout maxSessionTimeout jute.maxbuffer clientTcpKeepAlive \
         readonlymode.enabled leaderServes extendedTypesEnabled enforceQuota \
         znode.container.checkIntervalMs znode.container.maxPerMinute \
         znode.container.maxNeverUsedIntervalMs \
         localSessionsEnabled localSessionsUpgradingEnabled authProvider.* ensembleAuthName \
         DigestAuthenticationProvider.enabled \
         skipACL DigestAuthenticationProvider.superDigest 4lw.commands.whitelist \
         admin.enableServer admin.serverAddress admin.serverPort admin.commandURL \
         admin.snapshot.enabled admin.rateLimiterIntervalInMS \
         metricsProvider.className metricsProvider.httpHost metricsProvider.httpPort \
         zabra.layout zabra.profile zabra.io zabra.pin.election zabra.pin.learners \
         zabra.pin.broadcast zabra.pin.log zabra.pin.shards zabra.pin.pollers zabra.silenceMs \
         zabra.snapshotLogBytes zabra.maxZxidCounter zabra.logRetainBytes zabra.segmentBytes \
         zabra.memoryLimitBytes zabra.logFormat zabra.logLevel \
         snapshot.trust.empty zabra.ignoreImportDigest",
    ),
    (Honoured, SECURITY),
    (
        refused("this TLS setting", &[]),
        "ssl.* javax.net.ssl.* jdk.tls.server.* jdk.tls.disabledAlgorithms jdk.tls.namedGroups \
         jdk.certpath.* java.security.properties X509AuthenticationProvider.*",
    ),
    (
        refused("checking for revoked certificates", &["false"]),
        "ssl.crl ssl.ocsp ssl.quorum.crl ssl.quorum.ocsp com.sun.net.ssl.checkRevocation",
    ),
    (refused("this provider", &["x509"]), "ssl.authProvider"),
    (
        refused("this SASL setting", &["false"]),
        "sasl.* quorum.auth.* enforce.auth.* SASLAuthenticationProvider.* letAnySaslUserDoX",
    ),
    (
        refused(
            "this key, for which sessionRequireClientSASLAuth=true may do,",
            &[],
        ),
        "requireClientAuthScheme",
    ),
    (
        refused("this Kerberos setting", &["false"]),
        "kerberos.* java.security.krb5.* server.realm",
    ),
    (
        refused(
            "this audit logger",
            &["org.apache.zookeeper.audit.Slf4jAuditLogger"],
        ),
        "audit.*",
    ),
    (
        Superseded("the keytab is read at start-up, and again for each exchange"),
        "jaasLoginRenew kinit kerberos.minReLoginTimeMs requireKerberosConfig",
    ),
    (
        JvmOnly,
        "client.secure sasl.client sasl.client.* sasl.clientconfig ssl.sslProvider \
         ssl.quorum.sslProvider ssl.handshakeDetectionTimeoutMillis \
         ssl.quorum.handshakeDetectionTimeoutMillis",
    ),
    (
        refused("a digest other than SHA1", &["SHA1", "SHA-1"]),
        "DigestAuthenticationProvider.digestAlg",
    ),
    (
        refused("trusting X-Forwarded-For", &["false"]),
        "IPAuthenticationProvider.usexforwardedfor",
    ),
    (refused("the quorum oracle", &[]), "oraclePath"),
    (
        refused("an election algorithm other than 3", &["3"]),
        "electionAlg",
    ),
    (
        refused("the TTL format of ZooKeeper 3.5.3", &["false"]),
        "emulate353TTLNodes",
    ),
    (
        Superseded("every write is flushed before it is acknowledged"),
        "forceSync",
    ),
    (
        Superseded("observers always keep a log"),
        "syncEnabled observer.syncEnabled",
    ),
    (
        Superseded("old files are always purged; see zabra.logRetainBytes"),
        "autopurge.purgeInterval",
    ),
    (
        Superseded("snapshots follow the log's growth; see zabra.snapshotLogBytes"),
        "snapCount snapSizeLimitInKb",
    ),
    (
        Superseded("see zabra.segmentBytes"),
        "preAllocSize txnLogSizeLimitInKb",
    ),
    (
        Superseded("the file formats are Zabra's own"),
        "snapshot.compression.method digest.enabled closeSessionTxn.enabled \
         serializeLastProcessedZxid.enabled jute.maxbuffer.extrasize",
    ),
    (
        Superseded("observers attach to the leader"),
        "observerMasterPort observerMaster.sizeLimit",
    ),
    (
        Superseded("a server line may always list several addresses"),
        "multiAddress.*",
    ),
    (
        Superseded("heartbeats find dead peers; see zabra.silenceMs"),
        "tcpKeepAlive connectToLearnerMasterLimit cnxTimeout quorumCnxnTimeoutMs",
    ),
    (
        Superseded("bounded queues push back on clients"),
        "globalOutstandingLimit largeRequestThreshold largeRequestMaxBytes throttled_op_wait_time \
         request_throttle* request_stale_* connection_throttle_*",
    ),
    (
        Superseded("the leader checks every write"),
        "enableEagerACLCheck",
    ),
    (
        Superseded("admin connections serve one time-limited request"),
        "admin.idleTimeout",
    ),
    (
        Superseded("a running server restores nothing; see `zabra restore`"),
        "admin.restore.enabled",
    ),
    (
        JvmOnly,
        "serverCnxnFactory clientCnxnSocket nio.* netty.* admin.httpVersion fips-mode \
         commitProcessor.* flushDelay maxWriteQueuePollTime maxBatchSize intBufferStartingSizeBytes \
         maxResponseCacheSize maxGetChildrenResponseCacheSize fsync.warningthresholdms \
         commitLogCount snapshotSizeFactor forceSnapshotSync leader.* follower.* learner.* \
         observer.* fastleader.* electionPortBindRetry leaderConnectDelayDuringRetryMs \
         quorum.cnxn.threads.size forward_learner_requests_to_commit_processor_disabled \
         watchManagerName watcherClean* maxInProcessingDeadWatchers bitHashCacheSize \
         jvm.pause.* pathStats.* messageTracker.* jmx.* log.* root.logger console.threshold \
         metricsProvider.exportJvmInfo metricsProvider.numWorkerThreads \
         metricsProvider.maxQueueSize metricsProvider.workerShutdownTimeoutMs \
         java.* javax.* jdk.* sun.* com.sun.* io.netty.* log4j* logback* file.encoding user.* \
         networkaddress.*",
    ),
];

/// The keys that ZooKeeper reads as system properties without the `zookeeper.` prefix, and ours.
const UNPREFIXED: &str =
    "jute.maxbuffer readonlymode.enabled znode.container.* zabra.* java.security.*";

/// The keys that a dynamic configuration file holds.
const MEMBERSHIP: &str = "server.* group.* weight.*";

fn listed(patterns: &str, name: &str) -> bool {
    patterns
        .split(' ')
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
        })
}

pub(crate) fn treatment(name: &str) -> Option<Treatment> {
    let exact = KEYS
        .iter()
        .find(|(_, names)| names.split(' ').any(|known| known == name));
    let found = exact.or_else(|| KEYS.iter().find(|(_, patterns)| listed(patterns, name)));
    found.map(|(treatment, _)| *treatment)
}

pub(crate) fn is_unprefixed(name: &str) -> bool {
    listed(UNPREFIXED, name)
}

pub(crate) fn is_membership(name: &str) -> bool {
    listed(MEMBERSHIP, name) && treatment(name) == Some(Honoured)
}

pub(crate) fn is_security(name: &str) -> bool {
    listed(SECURITY, name)
}

pub(crate) fn is_secret(name: &str) -> bool {
    name == "DigestAuthenticationProvider.superDigest"
        || name.ends_with(".password")
        || name.ends_with("Password")
}

/// The known key that `name` is probably a misspelling of.
pub(crate) fn nearest(name: &str) -> Option<String> {
    const LONGEST_KEY: usize = 80;
    if name.len() > LONGEST_KEY {
        return None;
    }
    let ending = name.split_once('.').map_or("", |(_, ending)| ending);
    let candidates = (KEYS.iter())
        .flat_map(|(_, patterns)| patterns.split(' '))
        .map(|pattern| pattern.replace('*', ending));
    let distance =
        |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
    let (distance, known) = candidates.map(|known| (distance(&known), known)).min()?;
    (distance <= (name.len() / 4).min(3)).then_some(known)
}
