# Takes over the member that this recipe of the Chef cookbook set up, with its ID and its data in /default.etcd:
#
#   etcd_service 'default' do
#     version '3.5.21'
#     action [:create, :start]
#   end
#
#   sudo etcdform plan examples/cookbook-takeover
#   sudo etcdform apply examples/cookbook-takeover

etcd_service "default" {
  version = "3.5.21"

  # The cookbook turns this on unasked. Without the line, the takeover is refused.
  enable_v2 = true
}
