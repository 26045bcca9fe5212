# Each of these is a list of one value or none, and its length is known when Terraform plans.
#
# Their variables may refer to a resource of the same apply. Terraform cannot tell whether such a value will be null, but
# it knows that text is never false. So the variables have no type, and false for a default.
locals {
  kms_keys              = var.kms_key == false ? [] : [var.kms_key]
  dataset_kms_keys      = var.dataset_kms_key == false ? local.kms_keys : [var.dataset_kms_key]
  build_pools           = var.build_pool == false ? [] : [var.build_pool]
  function_repositories = var.function_repository == false ? [] : [var.function_repository]
  project_numbers       = var.project_number == false ? [] : [var.project_number]
  connectors            = flatten([for network in var.network[*] : network.connector == false ? [] : [network.connector]])
}
