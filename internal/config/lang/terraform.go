package lang

import "github.com/etcdform/etcdform/internal/hint"

// This file answers what people write out of habit from Terraform.

// terraformBlockAdvice is by the type of a top-level block.
var terraformBlockAdvice = map[string]string{
	"terraform": `etcdform needs no terraform block. Delete it, and put its backend block, if any, at the top level.`,
	"provider":  `etcdform has no providers. Delete this block: a host block says how to reach a machine, and cluster or endpoints how to reach etcd.`,
	"module":    `etcdform has no modules. Put the blocks in *.hcl files, repeat them with for_each, and give several directories as paths if needed.`,
	"data":      `etcdform has no data sources. Pass the value in a variable, or read it with file() or env().`,
	"import":    `etcdform has no import block. Delete it; the import command writes the etcd_cluster block for a running cluster.`,
	"moved":     `etcdform has no moved block. Delete it: hosts know a cluster and a member by its name, and etcd knows a key by its name.`,
	"removed":   `etcdform has no removed block. Delete it: what leaves the files stays in place until an apply with ` + hint.Prune + `.`,
}

// terraformNestedAdvice is by the type of a block inside a resource.
var terraformNestedAdvice = map[string]string{
	"lifecycle":   `Delete it: etcdform keeps data directories unless a destroy has ` + hint.DeleteData + `.`,
	"provisioner": `Delete it: etcdform runs no commands of yours.`,
	"connection":  `Put the address and the user in a host block, and write on = host.NAME here.`,
}

// terraformReferenceAdvice is by the first name of a reference.
var terraformReferenceAdvice = map[string]string{
	"terraform": `The files cannot read the workspace, which only chooses the record. Declare a variable, and set it together with ` + hint.Workspace + `.`,
	"count":     `There is no count.index. Repeat the block with for_each, and use each.key.`,
	"module":    terraformBlockAdvice["module"],
	"data":      terraformBlockAdvice["data"],
}
