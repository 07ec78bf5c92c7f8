"""MIT's Kerberos server on loopback, with keytabs for a broker and for the job."""

import os
import subprocess
from contextlib import ExitStack

from interests.runtime.conda import program
from streaming.local.server import HOST, free_port, listening
from streaming.local.tether import Tethered
from tests.streaming.scenario import eventually

REALM = "INTERESTS.TEST"
JOB = f"job@{REALM}"
CONFIG = """
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1
clockskew = 2
[realms]
{realm} = {{
  kdc = {address}
  kdc_listen = {address}
  kdc_tcp_listen = {address}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
}}
[logging]
kdc = FILE:{folder}/kdc.log
"""


class Kdc(ExitStack):
    """A client needs `environment`, to find the realm."""

    def __init__(self, folder):
        super().__init__()
        self.folder, config, port = folder, folder / "krb5.conf", free_port()
        config.write_text(CONFIG.format(realm=REALM, address=f"{HOST}:{port}", folder=folder))
        self.environment = {
            "KRB5_CONFIG": str(config),
            "KRB5_KDC_PROFILE": str(config),
            "KRB5CCNAME": str(folder / "tickets"),
            "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={config}",
        }
        self.run("kdb5_util", "create", "-s", "-P", "master")
        self.keytab, self.broker_keytab = self.add(JOB), self.add(f"brokers/localhost@{REALM}")
        command = [program("krb5kdc", "krb5"), "-n"]
        self.callback(Tethered(command, folder / "kdc.out", os.environ | self.environment).kill)
        eventually(lambda: listening(port), 60)

    def run(self, name, *arguments):
        command = [program(name, "krb5"), *map(str, arguments)]
        subprocess.run(command, env=os.environ | self.environment, check=True, capture_output=True)

    def add(self, principal, *options):
        keytab = self.folder / f"{principal.partition('@')[0].replace('/', '-')}.keytab"
        self.run("kadmin.local", "addprinc", "-randkey", *options, principal)
        self.run("kadmin.local", "ktadd", "-k", keytab, principal)
        return keytab

    def logins(self, principal):
        lines = (self.folder / "kdc.log").read_text().splitlines()
        return sum("AS_REQ" in line and "ISSUE" in line and principal in line for line in lines)
