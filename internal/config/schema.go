package config

import (
	"slices"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/providers"
)

// blockKind is one type of top-level block.
type blockKind struct {
	lang.BlockType
	decode func(*reader)
}

var (
	everyResource = []string{"on", "retries", "retry_delay", "ignore_failure"}

	binaryAttributes = []string{"version", "source", "checksum", "mirror", "bin_dir", "architecture"}
	imageAttributes  = []string{"version", "repo", "tag"}
	// containerAttributes are those of the docker manager.
	containerAttributes = []string{"repo", "tag", "container_name", "port", "network_mode", "host_data_path", "volumes"}

	// memberAttributes are the settings that are not etcd's flags.
	memberAttributes = []string{
		"version", "default_service_name", "run_user", "service_timeout", "auto_restart", "config_file",
		"etcd_bin", "environment", "unit_options", "extra_flags", "http_proxy", "https_proxy", "no_proxy",
		"etcdctl_client_cert_file", "etcdctl_client_key_file",
	}
	serviceAttributes = []string{"action", "node_name", "username", "password"}

	connectionAttributes = []string{"cluster", "host", "port", "scheme", "endpoints", "ca_file", "cert_file", "key_file", "username", "password", "timeout"}

	cookbookKeyAttributes = []string{"cacert", "cert", "client_key", "command_timeout", "watch_timeout", "etcdctl_bin"}
)

func blockKinds() []blockKind {
	settings := slices.Concat(serviceAttributes, memberAttributes, flags.Names())
	return []blockKind{
		{blockType("host", hostAttributes), decodeHost},
		backendKind(),
		clusterKind(),
		roleKind(), userKind(), authKind(),
		resourceKind("etcd_certificate", decodeCertificate, certificateAttributes),
		resourceKind("etcd_backup", decodeBackup, backupAttributes),
		resourceKind("etcd_installation", decodeInstallation(""), []string{"action", "install_method"}, binaryAttributes, imageAttributes),
		resourceKind("etcd_installation_binary", decodeInstallation(providers.Binary), []string{"action"}, binaryAttributes),
		resourceKind("etcd_installation_docker", decodeInstallation(providers.Docker), []string{"action"}, imageAttributes),
		resourceKind("etcd_service", decodeService(""), settings, []string{"install_method", "service_manager"}, binaryAttributes, containerAttributes),
		resourceKind("etcd_service_manager", decodeService(""), settings, []string{"service_manager"}, containerAttributes),
		resourceKind("etcd_service_manager_systemd", decodeService(providers.Systemd), settings),
		resourceKind("etcd_service_manager_docker", decodeService(providers.Docker), settings, containerAttributes),
		resourceKind("etcd_key", decodeKey, []string{"action", "key", "value", "value_file", "sensitive", "ttl"}, connectionAttributes, cookbookKeyAttributes),
		resourceKind("etcd_prefix", decodePrefix, prefixAttributes, connectionAttributes),
	}
}

func resourceKind(name string, decode func(*reader), attributes ...[]string) blockKind {
	return blockKind{blockType(name, append(attributes, everyResource)...), decode}
}

func blockType(name string, attributes ...[]string) lang.BlockType {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(attributes...))))
	secret := slices.DeleteFunc(slices.Clone(all), func(a string) bool {
		return a != "password" && a != "root_password" && a != "login_password" && !flags.IsSecret(a)
	})
	return lang.BlockType{Name: name, Labelled: true, Attributes: all, Secret: secret}
}

// BlockTypes returns every type of top-level block.
func BlockTypes() (types []lang.BlockType) {
	for _, k := range blockKinds() {
		types = append(types, k.BlockType)
	}
	return types
}
