"""The tarball and the .deb on machines that have nothing else."""

import shutil

import pytest

from support.debian import bootstrap, slow
from support.vm import Guest, GuestGpuslice

pytestmark = [slow, pytest.mark.timeout(1800), pytest.mark.xdist_group("debian")]

SIMULATE = "export GPUSLICE_SIMULATE=A100:1;"
# It needs no Python, and ends with 0 only if its allocations are held to its fraction.
PROBE = "gpuslice doctor --gpu"
FRACTION = "gpuslice run --gpu 0.25 -- printenv GPU_FRACTION"


def test_the_tarball_with_only_glibc(debian, packages):
    shutil.copy(packages["gz"], debian.root / "tmp/gpuslice.tar.gz")
    debian("rm -f /usr/lib/*/lib{ssl,crypto,curl*,sqlite3,nettle,jansson,yaml*,event*}.so*")
    debian("tar -xf /tmp/gpuslice.tar.gz", "ann")

    def as_ann(script, status=0):
        return debian(f"{SIMULATE} PATH=$(echo ~/gpuslice-*)/bin:$PATH; {script}", "ann", status)

    assert "0.25" in as_ann(FRACTION)
    as_ann(PROBE)
    webhook = "gpuslice server set alert-webhook http://127.0.0.1:9; gpuslice webhook test"
    assert "libcurl is missing" in as_ann(webhook, status=1)
    assert "needs OpenSSL" in as_ann("GPUSLICE_URL=https://127.0.0.1:9 gpuslice list", status=1)


def test_apt_installs_and_purges_the_deb(debian, packages):
    shutil.copy(packages["deb"], debian.root / "tmp/gpuslice.deb")
    debian("apt-get update; apt-get install -y --no-install-recommends /tmp/gpuslice.deb")
    assert debian("getent group gpuslice-admin; dpkg --verify gpuslice").count("\n") == 1
    assert "not found" not in debian("ldd /usr/lib/gpuslice/gpuslice-tls")
    assert "0.25" in debian(f"{SIMULATE} {FRACTION}; {PROBE}; gpuslice server stop", "ann")
    debian("mkdir /usr/lib/gpuslice/python/gpuslice/__pycache__; apt-get purge -y gpuslice")
    assert debian("find /usr /etc /var/lib -name '*gpuslice*'") == ""


def test_jobs_outlive_an_upgrade_under_systemd(packages, tmp_path):
    def bring_the_deb(folder):
        shutil.copytree(bootstrap() / "usr/bin", folder / "usr/bin", symlinks=True)
        (perl,) = bootstrap().glob("usr/lib/*/perl-base")
        shutil.copytree(perl, folder / perl.relative_to(bootstrap()))
        (folder / "var/lib/dpkg").mkdir(parents=True)
        shutil.copy(packages["deb"], folder / "gpuslice.deb")

    with Guest(tmp_path, "systemd", bring_the_deb) as guest:
        # The guest's own packages were only unpacked, so dpkg knows none of them.
        install = "dpkg --force-depends,bad-path --install /gpuslice.deb"
        guest(install)
        assert not guest.succeeds("systemctl is-active gpuslice || systemctl is-enabled gpuslice")
        guest(
            "cd /etc/systemd/system; mkdir gpuslice.service.d;"
            r"printf '[Service]\nEnvironment=GPUSLICE_SIMULATE=T4:1\n' >gpuslice.service.d/s.conf;"
            "systemctl enable --now gpuslice"
        )
        alice = GuestGpuslice(guest, "alice")
        job, server = alice.start_job("job", "--gpu", "0.25"), alice.server_pid()
        guest(install)
        assert alice.server_pid() != server and guest.is_alive(job)
        alice.reach("job", "Running", attempt=1)
        assert not guest.succeeds("systemctl is-active gpuslice-metrics")
        guest("dpkg --force-bad-path --purge gpuslice")
        assert guest.is_alive(job) and not guest.succeeds("systemctl is-active gpuslice")
        assert guest("find /etc/systemd/system -name gpuslice.service") == ""
        guest("test -e /var/lib/gpuslice/state.db")
