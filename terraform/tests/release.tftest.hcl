# Plans only: a mock provider does not stop an apply from running gcloud.
mock_provider "google" {}

variables {
  config_file = "tests/release/millrace.yaml"
  secrets     = { RABBITMQ_URL = "rabbitmq-url" }
}

run "builds_the_sources_and_runs_that_release" {
  command = plan

  assert {
    condition     = can(regex("^[0-9a-f]{16}$", output.release)) && length(terraform_data.build) == 1
    error_message = "The id must be known at plan time, and be built."
  }
  assert {
    condition     = google_cloud_run_v2_worker_pool.workers.template[0].containers[0].image == "europe-west1-docker.pkg.dev/test-project/millrace/worker:${output.release}"
    error_message = "The pool must run the release's image."
  }
  assert {
    condition     = google_cloudfunctions2_function.autoscaler.build_config[0].source[0].storage_source[0].object == "bundles/${output.release}.zip"
    error_message = "The function must run the release's bundle."
  }
  assert {
    condition     = alltrue([for rule in google_storage_bucket.releases.lifecycle_rule : one(rule.condition).matches_prefix == tolist(["sources/"])])
    error_message = "Age alone must never delete a bundle."
  }
  assert {
    condition     = length(google_cloudbuild_trigger.apply) == 0
    error_message = "The trigger must be optional."
  }
}

run "a_prebuilt_release_needs_no_gcloud" {
  command = plan
  variables {
    release = "v1.2"
  }

  assert {
    condition     = length(terraform_data.build) + length(terraform_data.prune_bundles) == 0
    error_message = "Nothing may be submitted or deleted."
  }
  assert {
    condition     = endswith(output.release_image, "/worker:v1.2") && endswith(output.release_bundle, "/bundles/v1.2.zip")
    error_message = "The image and the bundle must both be the named release."
  }
}

run "refuses_an_address_as_a_release" {
  command = plan
  variables {
    release = "europe-west1-docker.pkg.dev/p/r/worker:1"
  }
  expect_failures = [var.release]
}

run "the_trigger_applies_one_folder_of_one_branch" {
  command = plan
  variables {
    trigger = {
      repository      = "projects/test-project/locations/us-central1/connections/github/repositories/infra"
      service_account = "deployer@test-project.iam.gserviceaccount.com"
      branch          = "release/1.x"
      folder          = "deploy/production"
    }
  }

  assert {
    condition     = google_cloudbuild_trigger.apply[0].repository_event_config[0].push[0].branch == "^release/1\\.x$"
    error_message = "The branch must match as text."
  }
  assert {
    condition     = google_cloudbuild_trigger.apply[0].location == "us-central1"
    error_message = "The trigger must be in its repository's region."
  }
  assert {
    condition     = [for step in google_cloudbuild_trigger.apply[0].build[0].step : step.id if step.dir == "deploy/production"] == ["install-package", "apply"]
    error_message = "The package must be installed, and then Terraform must run, in the named folder."
  }
}

run "refuses_a_folder_outside_the_repository" {
  command = plan
  variables {
    trigger = {
      repository      = "projects/test-project/locations/us-central1/connections/github/repositories/infra"
      service_account = "deployer@test-project.iam.gserviceaccount.com"
      folder          = "../elsewhere"
    }
  }
  expect_failures = [var.trigger]
}

run "refuses_a_repository_that_is_not_linked" {
  command = plan
  variables {
    trigger = {
      repository      = "owner/infra"
      service_account = "deployer@test-project.iam.gserviceaccount.com"
    }
  }
  expect_failures = [var.trigger]
}
