# Deploys the config beside this file. Run `millrace lock` after each edit of the config, then `terraform apply`.
# The secret rabbitmq-url in Secret Manager holds the URL that the config reads from RABBITMQ_URL.
terraform {
  required_version = ">= 1.9"
}

module "millrace" {
  source = "../.."

  config_file = "${path.module}/millrace.yaml"
  secrets     = { RABBITMQ_URL = "rabbitmq-url" }
}

output "millrace" {
  description = "The names of what was created."
  value       = module.millrace
}
