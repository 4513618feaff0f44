package test

import (
	"os"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

func TestAdoptX(t *testing.T) {
	for name, b := range map[string]func(*testing.T, *rig.Lab) layout{"kubespray": kubespray, "ksdocker": kubesprayUnderDocker, "etcdadm": etcdadm, "autobase": autobase, "debian": debianPackage, "cookbook": cookbook, "cbdocker": cookbookUnderDocker, "hand": handMade, "kubeadm": kubeadmExternal} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var o []rig.Option
			if name == "ksdocker" || name == "cbdocker" {
				o = append(o, rig.WithDocker)
			}
			if name == "kubeadm" {
				o = append(o, rig.WithKubelet)
			}
			_ = os.Getenv
			a := toAdopt(t, rig.NewLab(t, 3, o...), b)
			if name == "autobase" || name == "debian" {
				a = a.withAuth()
			}
			a.imports()
			a.takesOver()
			a.survivesAReboot()
		})
	}
}
