locals {
  # A run takes under a minute. The rest is for a cold start and a slow last sample.
  run_timeout_seconds = 120

  # Cloud Run allows at most 512Mi under half a CPU.
  autoscaler_cpu = coalesce(var.autoscaler_size.cpu, try(tonumber(trimsuffix(var.autoscaler_size.memory, "Mi")) <= 512, false) ? 0.25 : 1)

  function_uses_direct_vpc = local.uses_vpc && length(local.connectors) == 0

  # Cloud Run's names, which the policy run.allowedIngress uses, and those of Cloud Functions.
  ingress_settings = {
    internal                          = "ALLOW_INTERNAL_ONLY"
    internal-and-cloud-load-balancing = "ALLOW_INTERNAL_AND_GCLB"
    all                               = "ALLOW_ALL"
  }
}

# The provider cannot unset direct_vpc_egress: an update that takes the network away would still send the old mode.
resource "terraform_data" "uses_vpc" {
  triggers_replace = local.function_uses_direct_vpc
}

resource "google_cloudfunctions2_function" "autoscaler" {
  project      = local.project
  location     = local.region
  name         = "${local.name}-autoscaler"
  description  = "Measures the queues and sets the number of workers in the pool ${local.name}."
  labels       = local.labels
  kms_key_name = local.kms_key

  build_config {
    runtime     = "nodejs24"
    entry_point = "autoscaler"
    worker_pool = local.build_pool

    # Always given, since for null the provider keeps the old value, even of something that is gone.
    service_account   = "projects/${local.project}/serviceAccounts/${local.accounts["build"]}"
    docker_repository = concat(local.function_repositories, [local.own_repository])[0]

    # The provider records a new source even if the update fails, and never reads it back. It does read this back, so the
    # next apply tries again.
    environment_variables = { MILLRACE_BUNDLE = local.release_bundle.object, MILLRACE_BUNDLE_BUCKET = local.release_bundle.bucket }

    source {
      storage_source {
        bucket = local.release_bundle.bucket
        object = local.release_bundle.object
      }
    }
  }

  service_config {
    service_account_email = local.accounts["function"]
    available_cpu         = tostring(local.autoscaler_cpu)
    available_memory      = var.autoscaler_size.memory
    timeout_seconds       = local.run_timeout_seconds

    # Cloud Scheduler counts as internal, from the same project and at the run.app address.
    ingress_settings = local.ingress_settings[var.ingress]

    # Two instances would race to set the count. With a whole CPU, the one instance takes several requests, so that it
    # can answer a call that arrives during a run. Cloud Run allows only one at a time with less.
    max_instance_count               = 1
    max_instance_request_concurrency = local.autoscaler_cpu < 1 ? 1 : 4

    environment_variables = { MILLRACE_DEPLOYMENT = local.deployment }

    dynamic "secret_environment_variables" {
      for_each = local.secrets
      iterator = secret
      content {
        key        = secret.key
        project_id = secret.value.project
        secret     = secret.value.secret
        version    = secret.value.version
      }
    }

    binary_authorization_policy = var.binary_authorization ? "default" : null

    vpc_connector                 = local.connector
    vpc_connector_egress_settings = length(local.connectors) == 0 ? null : local.vpc_egress
    direct_vpc_egress             = local.function_uses_direct_vpc ? "VPC_EGRESS_${local.vpc_egress}" : null

    dynamic "direct_vpc_network_interface" {
      for_each = local.function_uses_direct_vpc ? local.vpc : []
      iterator = vpc
      content {
        network    = vpc.value.network
        subnetwork = vpc.value.subnetwork
        tags       = vpc.value.tags
      }
    }
  }

  lifecycle {
    replace_triggered_by = [terraform_data.uses_vpc]
  }

  depends_on = [
    terraform_data.build,
    terraform_data.tables_fit,
    google_artifact_registry_repository_iam_member.build,
    google_storage_bucket_iam_member.reader,
    google_project_iam_member.build_function_sources,
    google_project_iam_member.build_logs,
    google_secret_manager_secret_iam_member.accessor,
    google_project_iam_member.metric_writer,
    google_project_iam_member.metric_reader,
    google_monitoring_metric_descriptor.this,
    google_compute_router_nat.egress,
  ]
}

resource "google_cloud_scheduler_job" "autoscaler" {
  project     = local.project
  region      = coalesce(var.scheduler_region, local.region)
  name        = "${local.name}-autoscaler"
  description = "Starts a run of the autoscaler. A failed run is not retried, since the next is a minute away."
  schedule    = "* * * * *"
  time_zone   = "Etc/UTC"

  attempt_deadline = "${local.run_timeout_seconds}s"

  http_target {
    http_method = "POST"
    uri         = "${google_cloudfunctions2_function.autoscaler.service_config[0].uri}/"

    oidc_token {
      service_account_email = local.accounts["scheduler"]
      audience              = google_cloudfunctions2_function.autoscaler.service_config[0].uri
    }
  }

  depends_on = [
    google_cloud_run_v2_service_iam_member.scheduler,
    google_cloud_run_v2_worker_pool_iam_member.function,
    google_service_account_iam_member.function_acts_as_worker,
    google_artifact_registry_repository_iam_member.function,
  ]
}
