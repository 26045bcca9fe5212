# A hosted broker that admits listed addresses only, and a private one in a VPC network, with state in a bucket.
# Run `millrace lock` in this folder before you plan.
terraform {
  required_version = ">= 1.9"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.33"
    }
  }

  backend "gcs" {
    bucket = "my-project-terraform"
    prefix = "millrace"
  }
}

# For the resources in this file. The module takes its project and region from the config.
provider "google" {
  project = "my-project"
  region  = "europe-west1"
}

# The private broker's firewall must admit this range, on its AMQP and management ports.
resource "google_compute_subnetwork" "millrace" {
  name                     = "millrace"
  network                  = "production"
  ip_cidr_range            = "10.20.0.0/24"
  private_ip_google_access = true
}

resource "google_monitoring_notification_channel" "on_call" {
  display_name = "Millrace on call"
  type         = "email"
  labels       = { email_address = "on-call@example.com" }
}

# To deploy again after a destroy, add the import blocks of ../minimal/main.tf.
module "millrace" {
  # In a project that has the package installed: "./node_modules/millrace/terraform"
  source = "../.."

  config_file = "${path.module}/millrace.yaml"

  # To rotate a password, add a version to its secret, put the number here, and apply.
  secrets = {
    HOSTED_PASSWORD  = { id = "hosted-broker-password", version = 3 }
    PRIVATE_PASSWORD = { id = "private-broker-password", version = 1 }
    PRIVATE_CA       = { id = "private-broker-ca", version = 1 }
  }

  network          = { network = "production", subnetwork = google_compute_subnetwork.millrace.name }
  static_egress_ip = true

  partition_expiration_days = 400
  notification_channels     = [google_monitoring_notification_channel.on_call.name]
  labels                    = { environment = "production" }
}

output "egress_ip" {
  description = "The address to put on the hosted broker's allow-list."
  value       = module.millrace.egress_ip
}

output "dashboard_url" {
  description = "Where to watch the fleet."
  value       = module.millrace.dashboard_url
}
