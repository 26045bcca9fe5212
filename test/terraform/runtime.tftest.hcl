# This one applies, and a mock provider does not stop a provisioner from running gcloud. So it is not in
# terraform/tests, where `terraform test` would find it: support.ts copies it there, with a fake gcloud on PATH.
mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      email  = "account@test-project.iam.gserviceaccount.com"
      member = "serviceAccount:account@test-project.iam.gserviceaccount.com"
    }
  }

  mock_resource "google_cloudfunctions2_function" {
    defaults = {
      service_config = {
        service = "projects/test-project/locations/europe-west1/services/the-service"
        uri     = "https://the-service.a.run.app"
      }
    }
  }
}

variables {
  config_file = "tests/runtime.yaml"
  # With a prebuilt release, an apply builds nothing.
  release = "0123456789ab"
  secrets = {
    USER          = "projects/123/secrets/user"
    PASSWORD      = { id = "password", version = 3 }
    SAME_PASSWORD = "password"
    UNUSED        = "unused"
  }
}

run "a_static_address_brings_its_own_network" {
  command = plan

  variables {
    static_egress_ip = true
  }

  assert {
    condition = (
      google_cloud_run_v2_worker_pool.workers.template[0].vpc_access[0].egress == "ALL_TRAFFIC" &&
      google_cloudfunctions2_function.autoscaler.service_config[0].direct_vpc_egress == "VPC_EGRESS_ALL_TRAFFIC"
    )
    error_message = "Both programs must send public traffic through the NAT."
  }

  assert {
    condition     = one(google_compute_router_nat.egress[0].subnetwork).name == google_cloud_run_v2_worker_pool.workers.template[0].vpc_access[0].network_interfaces[0].subnetwork
    error_message = "The NAT must serve the workers' subnetwork."
  }
}

run "the_scheduler_may_be_elsewhere_and_ingress_may_follow_a_policy" {
  command = plan

  variables {
    scheduler_region = "us-east1"
    ingress          = "internal-and-cloud-load-balancing"
  }

  assert {
    condition     = google_cloud_scheduler_job.autoscaler.region == "us-east1" && google_cloudfunctions2_function.autoscaler.location == "europe-west1"
    error_message = "Only the job may move."
  }

  assert {
    condition     = google_cloudfunctions2_function.autoscaler.service_config[0].ingress_settings == "ALLOW_INTERNAL_AND_GCLB"
    error_message = "The function must take the given ingress."
  }
}

run "refuses_a_zone_and_an_unknown_ingress" {
  command = plan

  variables {
    scheduler_region = "us-east1-b"
    ingress          = "private"
  }

  expect_failures = [var.scheduler_region, var.ingress]
}

run "a_first_apply" {
  assert {
    condition     = google_cloud_scheduler_job.autoscaler.region == "europe-west1"
    error_message = "The job must be in the config's region by default."
  }

  assert {
    condition = alltrue([
      for container in google_cloud_run_v2_worker_pool.workers.template[0].containers : alltrue([
        for probe in [container.startup_probe[0], container.liveness_probe[0]] : probe.timeout_seconds < probe.period_seconds
      ])
    ])
    error_message = "Cloud Run asks for a probe's timeout to be shorter than its period."
  }

  assert {
    condition     = google_cloud_run_v2_worker_pool.workers.scaling[0].manual_instance_count == 2
    error_message = "The pool must start at scaling.min."
  }

  assert {
    condition     = alltrue([for account in google_service_account.this : length(account.account_id) <= 30])
    error_message = "The longest name must fit every account's id."
  }

  assert {
    condition     = !strcontains(google_storage_bucket_object.config.content, "LOCAL_URL")
    error_message = "The station's section must stay out of the cloud."
  }

  assert {
    condition     = toset([for grant in google_secret_manager_secret_iam_member.accessor : "${grant.project}/${grant.secret_id}"]) == toset(["123/user", "test-project/password"])
    error_message = "Each secret in use must be granted, and no other."
  }

  assert {
    condition = (
      google_cloud_run_v2_service_iam_member.scheduler.name == "the-service" &&
      google_cloud_scheduler_job.autoscaler.http_target[0].oidc_token[0].audience == "https://the-service.a.run.app" &&
      google_cloudfunctions2_function.autoscaler.service_config[0].ingress_settings == "ALLOW_INTERNAL_ONLY"
    )
    error_message = "The scheduler must be able to call the function, which must not be public."
  }

  assert {
    condition = alltrue([
      for service in google_cloudfunctions2_function.autoscaler.service_config :
      service.max_instance_count == 1 && service.available_cpu == "0.25" && service.max_instance_request_concurrency == 1 && service.timeout_seconds >= 90
    ])
    error_message = "One instance must see out a run, and under one CPU Cloud Run allows one request at a time."
  }

  assert {
    condition     = length(google_cloud_run_v2_worker_pool.workers.template[0].vpc_access) == 0 && output.egress_ip == null
    error_message = "There must be no network unless one is asked for."
  }

  assert {
    condition     = !anytrue([for api in google_project_service.apis : api.disable_on_destroy])
    error_message = "A destroy must leave the project's APIs on."
  }

  assert {
    condition = anytrue([
      for policy in google_artifact_registry_repository.images.cleanup_policies :
      policy.action == "KEEP" && try(contains(policy.condition[0].tag_prefixes, var.release), false)
    ])
    error_message = "The clean-up must spare the running release, however old."
  }
}

run "a_later_apply_rolls_both_programs_and_leaves_the_count" {
  command = plan

  variables {
    config_file = "tests/runtime-raised.yaml"
    secrets     = { USER = "user", PASSWORD = { id = "password", version = 4 }, SAME_PASSWORD = "password" }
    network     = { network = "private", subnetwork = "brokers" }
  }

  assert {
    condition     = google_cloud_run_v2_worker_pool.workers.scaling[0].manual_instance_count == 2
    error_message = "The count is the autoscaler's to change."
  }

  assert {
    condition = concat(
      [for env in google_cloud_run_v2_worker_pool.workers.template[0].containers[0].env : env.value_source[0].secret_key_ref[0].version if env.name == "PASSWORD"],
      [for env in google_cloudfunctions2_function.autoscaler.service_config[0].secret_environment_variables : env.version if env.key == "PASSWORD"],
    ) == ["4", "4"]
    error_message = "A secret's new version must reach both programs."
  }

  assert {
    condition = (
      google_cloud_run_v2_worker_pool.workers.template[0].vpc_access[0].egress == "PRIVATE_RANGES_ONLY" &&
      google_cloud_run_v2_worker_pool.workers.template[0].vpc_access[0].network_interfaces[0].subnetwork == "brokers" &&
      one(google_cloudfunctions2_function.autoscaler.service_config[0].direct_vpc_network_interface).subnetwork == "brokers"
    )
    error_message = "Both programs must reach private addresses through the given subnetwork."
  }
}
