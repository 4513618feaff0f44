# Three machines that form an etcd cluster from examples/vagrant.
#
#   CGO_ENABLED=0 GOOS=linux go build -o bin/etcdform-linux ./cmd/etcdform
#   vagrant up
#   vagrant ssh etcd0 -c 'etcdctl endpoint health --cluster'
#
# This file has never been booted. The tests validate it, and run its provisioners on three containers.

binary = ENV.fetch("ETCDFORM_BINARY", "bin/etcdform-linux")
network = ENV.fetch("ETCDFORM_NETWORK", "192.168.56")

Vagrant.configure("2") do |config|
  config.vm.box = "bento/debian-12"
  config.vm.synced_folder ".", "/vagrant", disabled: true

  3.times do |i|
    name = "etcd#{i}"
    config.vm.define name do |machine|
      machine.vm.hostname = name
      machine.vm.network "private_network", ip: "#{network}.#{11 + i}"
      machine.vm.provision "file", source: binary, destination: "/tmp/etcdform"
      machine.vm.provision "file", source: "examples/vagrant/main.hcl", destination: "/tmp/etcdform.hcl"
      machine.vm.provision "shell", path: "examples/vagrant/provision.sh", args: [name, network]
    end
  end
end
