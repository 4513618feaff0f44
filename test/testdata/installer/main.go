// Command installer applies an embedded configuration twice, side by side.
//
//	installer ETCD DIR CLIENT_PORT PEER_PORT CLIENT_PORT PEER_PORT
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"

	"github.com/etcdform/etcdform"
)

//go:embed main.hcl
var files embed.FS

func main() {
	errs := make([]error, 2)
	var both sync.WaitGroup
	for i := range errs {
		both.Go(func() {
			errs[i] = install(context.Background(), filepath.Join(os.Args[2], fmt.Sprint(i)), os.Args[3+2*i], os.Args[4+2*i])
		})
	}
	both.Wait()
	if err := errors.Join(errs...); err != nil {
		log.Fatal(err)
	}
	fmt.Println("ok")
}

func install(ctx context.Context, root, clientPort, peerPort string) (err error) {
	var config *etcdform.Config
	var rival error
	var once sync.Once
	config, err = etcdform.Load(etcdform.Options{
		FS: files, Paths: []string{"main.hcl"},
		Vars: map[string]string{"source": os.Args[1], "client_port": clientPort, "peer_port": peerPort},
		Root: root, CacheDir: filepath.Join(root, "cache"), RecordDir: filepath.Join(root, "record"), Workspace: "embedded",
		Progress: func(etcdform.Event) {
			once.Do(func() { _, rival = config.Apply(ctx, etcdform.ApplyOptions{}) })
		},
	})
	if err != nil {
		return err
	}
	if _, err := config.Apply(ctx, etcdform.ApplyOptions{}); err != nil {
		return err
	}
	if locked, ok := errors.AsType[*etcdform.LockedError](rival); !ok || locked.Operation != "apply" || locked.ID == "" {
		return fmt.Errorf("an apply during the apply was not locked out: %v", rival)
	}
	if plan, err := config.Plan(ctx, etcdform.ApplyOptions{}); err != nil || plan.HasChanges() {
		return fmt.Errorf("not converged: %+v, %v", plan, err)
	}
	if status, err := config.Status(ctx, etcdform.StatusOptions{}); err != nil || !status.Healthy() {
		return fmt.Errorf("not healthy: %+v, %v", status, err)
	}
	_, err = config.Destroy(ctx, etcdform.DestroyOptions{DeleteData: true})
	return err
}
