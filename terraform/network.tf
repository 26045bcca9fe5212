# Direct VPC egress, the same for the workers and the autoscaler, since both connect to the sources.
locals {
  uses_vpc    = var.network != null || var.static_egress_ip
  own_network = var.network == null && var.static_egress_ip

  connector = one(local.connectors)

  # One entry or none.
  vpc = concat(
    [for given in var.network[*] : {
      network    = given.host_project == null ? given.network : "projects/${given.host_project}/global/networks/${basename(given.network)}"
      subnetwork = given.host_project == null ? given.subnetwork : "projects/${given.host_project}/regions/${local.region}/subnetworks/${basename(given.subnetwork)}"
      tags       = given.tags
    }],
    [for own in google_compute_subnetwork.egress : { network = google_compute_network.egress[0].name, subnetwork = own.name, tags = [] }],
  )

  # Traffic to a public address meets the NAT only if it enters the network.
  vpc_egress = var.static_egress_ip || try(var.network.all_traffic, false) ? "ALL_TRAFFIC" : "PRIVATE_RANGES_ONLY"

  # Each connection to one server takes a NAT port. A worker opens two to RabbitMQ for each pipeline, for which Google's
  # initial 32 are enough. MongoDB's driver opens up to 100 to a member in a burst, and two more to watch it,
  # and the NAT drops packets while it adds ports. So with MongoDB each instance starts with 128, unless that would
  # exhaust the one public address during a rollout, when every instance takes four private addresses.
  mongodb_ports = 128
  address_ports = 64512
  reserve_ports = (
    anytrue([for pipeline in local.pipelines : pipeline.source == "mongodb"]) &&
    4 * (local.scaling.max + 1) * local.mongodb_ports <= local.address_ports
  )
}

resource "google_compute_network" "egress" {
  count = local.own_network ? 1 : 0

  project                 = local.project
  name                    = "${local.name}-egress"
  auto_create_subnetworks = false

  depends_on = [google_project_service.apis]
}

resource "google_compute_subnetwork" "egress" {
  count = local.own_network ? 1 : 0

  project = local.project
  region  = local.region
  name    = "${local.name}-egress"
  network = google_compute_network.egress[0].id

  # An instance takes two addresses, and four while a revision replaces another.
  ip_cidr_range = "10.124.0.0/22"

  # Keeps the traffic to Pub/Sub and BigQuery off the NAT, which charges by the byte.
  private_ip_google_access = true
}

resource "google_compute_address" "egress" {
  count = var.static_egress_ip ? 1 : 0

  project = local.project
  region  = local.region
  name    = "${local.name}-egress"
  labels  = local.labels

  depends_on = [google_project_service.apis]
}

resource "google_compute_router" "egress" {
  count = var.static_egress_ip ? 1 : 0

  project = local.project
  region  = local.region
  name    = "${local.name}-egress"
  network = local.vpc[0].network

  depends_on = [google_project_service.apis]
}

resource "google_compute_router_nat" "egress" {
  count = var.static_egress_ip ? 1 : 0

  project = local.project
  region  = local.region
  name    = "${local.name}-egress"
  router  = google_compute_router.egress[0].name

  nat_ip_allocate_option = "MANUAL_ONLY"
  nat_ips                = [google_compute_address.egress[0].self_link]

  min_ports_per_vm                    = local.reserve_ports ? local.mongodb_ports : 32
  enable_dynamic_port_allocation      = true
  enable_endpoint_independent_mapping = false

  source_subnetwork_ip_ranges_to_nat = "LIST_OF_SUBNETWORKS"
  subnetwork {
    name                    = local.vpc[0].subnetwork
    source_ip_ranges_to_nat = ["ALL_IP_RANGES"]
  }
}
