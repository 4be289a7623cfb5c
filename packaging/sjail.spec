# rpmbuild -tb sjail-VERSION.tar.gz
# For a Slurm that did not come from an rpm, add: --define 'slurm_release 24.11'
%{!?slurm_release:%global slurm_release %(rpm -q --qf '%%{VERSION}' slurm-devel | grep -oE '^[0-9]+[.][0-9]+' || echo 0)}

Name:           sjail
Version:        0.2.0
Release:        1%{?dist}
Summary:        Sandbox for AI agents on Slurm clusters
License:        MIT
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
%if 0%{?rhel} >= 10 || 0%{?fedora}
BuildRequires:  llhttp-devel >= 9
%else
BuildRequires:  http-parser-devel
%endif
BuildRequires:  pkgconfig(json-c) >= 0.13
BuildRequires:  pkgconfig(libseccomp) >= 2.5
BuildRequires:  pkgconfig(openssl) >= 1.1.1
BuildRequires:  slurm-devel

%description
sjail runs an untrusted program so that it sees one project and no secrets,
while modules, conda, GPUs and MPI work as outside. This package holds the jail
and its proxy, which do not depend on Slurm.

%package slurm
Summary:        Slurm commands for sjail
# A rebuild for a later Slurm is an upgrade.
Release:        1.slurm%{slurm_release}%{?dist}
Requires:       sjail%{?_isa} = %{version}
Requires:       slurm >= %{slurm_release}
Requires:       slurm < %{slurm_release}.999

%description slurm
The chaperon checks and carries out the Slurm commands of a jail, so that each
job runs in the same jail on its compute node. Built for Slurm %{slurm_release}.

%package spank
Summary:        SPANK plugin for sjail
Release:        1.slurm%{slurm_release}%{?dist}
Requires:       sjail-slurm%{?_isa} = %{version}-1.slurm%{slurm_release}%{?dist}

%description spank
The plugin hands each task of a jailed job to the node's own sjail, and lets a
site force jobs into the jail. Built for Slurm %{slurm_release}.

%prep
%setup -q

%build
test "$(packaging/slurm-release)" = %{slurm_release}
%configure
%make_build

%install
%make_install
rm -r %{buildroot}%{_datadir}/sjail/apparmor %{buildroot}%{_datadir}/sjail/modulefiles
mkdir -p %{buildroot}%{_sysconfdir}/sjail %{buildroot}%{_sysconfdir}/slurm
mv %{buildroot}%{_datadir}/sjail/plugstack.conf.d %{buildroot}%{_sysconfdir}/slurm/

%files
%license LICENSE
%doc NEWS docs/*.md docs/admin docs/dev
%dir %{_sysconfdir}/sjail
%{_bindir}/*
%{_libexecdir}/sjail
%exclude %{_libexecdir}/sjail/sjail-chaperon
%{_datadir}/sjail
%{_datadir}/bash-completion
%{_datadir}/zsh
%{_mandir}/man?/*
%exclude %{_mandir}/man8/sjail-chaperon.8*
%exclude %{_mandir}/man8/spank_sjail.8*

%files slurm
%{_libexecdir}/sjail/sjail-chaperon
%{_mandir}/man8/sjail-chaperon.8*

%files spank
%{_libdir}/slurm/spank_sjail.so
%dir %{_sysconfdir}/slurm/plugstack.conf.d
%config(noreplace) %{_sysconfdir}/slurm/plugstack.conf.d/sjail.conf
%{_mandir}/man8/spank_sjail.8*
