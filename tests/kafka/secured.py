"""An Apache Kafka that demands TLS, credentials and ACLs."""

import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from tests.broker import Broker, free_port

PASSWORD = "c0rrect-h0rse"

_LOGIN = "org.apache.kafka.common.security."


class SecuredBroker(Broker):
    """Tests set things up over its plaintext listener, whose anonymous user may do anything."""

    def __init__(self, folder):
        self._admin = None
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate = self.authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        _write_identity(certificate, folder / "broker.pem")
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/,DEFAULT",
            "listener.name.mtls.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        }
        for mechanism, login in {
            "plain": f'plain.PlainLoginModule required user_plain="{PASSWORD}"',
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            "oauthbearer": "oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker"',
        }.items():
            properties[f"listener.name.sasl.{mechanism}.sasl.jaas.config"] = f"{_LOGIN}{login};"
        listeners = {"SASL": "SASL_SSL", "MTLS": "SSL", "TLS": "SSL", "ASTRAY": "PLAINTEXT"}
        super().__init__(folder, properties=properties, listeners=listeners)
        advertised = self.addresses | {"ASTRAY": f"127.0.0.1:{free_port()}"}
        self.settings["advertised.listeners"] = ",".join(map("://".join, advertised.items()))

    def admin(self):
        self._admin = super().admin() if self._admin is None else self._admin
        return self._admin

    def over(self, listener):
        """Return a client's properties for a listener, without credentials."""
        return {
            "bootstrap.servers": self.addresses[listener],
            "security.protocol": "SASL_SSL" if listener == "SASL" else "SSL",
            "ssl.ca.location": str(self.folder / "ca.pem"),
        }

    def scram(self, user, mechanism="SCRAM-SHA-512"):
        info = ScramCredentialInfo(ScramMechanism[mechanism.replace("-", "_")], 4096)
        change = UserScramCredentialUpsertion(user, info, PASSWORD.encode())
        self.admin().alter_user_scram_credentials([change])[user].result(30)
        return self.with_password(mechanism, user)

    def with_password(self, mechanism, user):
        login = {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": PASSWORD}
        return self.over("SASL") | login

    def mtls(self, user, authority=None):
        certificate = (authority or self.authority).issue_cert(f"{user}.test", common_name=user)
        path = self.folder / f"{user}.pem"
        _write_identity(certificate, path)
        return self.over("MTLS") | {
            "ssl.certificate.location": str(path),
            "ssl.key.location": str(path),
        }

    def allow(self, user, operations, kind, name, pattern="LITERAL"):
        bindings = [
            AclBinding(
                ResourceType[kind],
                name,
                ResourcePatternType[pattern],
                f"User:{user}",
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            for operation in operations.upper().split()
        ]
        for done in self.admin().create_acls(bindings).values():
            done.result(30)


def _write_identity(certificate, path):
    """Write a key and its certificate. Java reads PKCS #8 keys only."""
    key = load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
