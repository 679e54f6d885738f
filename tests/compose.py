"""What the tests of the Compose examples share."""

import shutil

from tests.markdown import blocks
from tests.running import ROOT, command

COMPOSE = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]


def follow_the_deployment_guide(folder, frame):
    """The telco gets all columns from x2 on, as Parquet under the guide's file name."""
    frame = frame.rename(columns={"id": "customer", "y": "default"})
    jobs = blocks(ROOT / "docs/deployment.md", "yaml", "Write the jobs")
    for name, job in zip(("bank", "telco"), jobs, strict=True):
        (folder / name / "out").mkdir(parents=True)
        (folder / name / "job.yaml").write_text(job)
    frame[["customer", "x0", "x1", "default"]].to_csv(folder / "bank/bank.csv", index=False)
    frame.drop(columns=["x0", "x1", "default"]).to_parquet(folder / "telco/telco.csv", index=False)
    command("certs", "bank/job.yaml", cwd=folder)
    (folder / "telco" / "certs").mkdir()
    shutil.copy(folder / "bank" / "certs" / "ca.pem", folder / "telco" / "certs")
    for file in ("telco.crt", "telco.key"):
        (folder / "bank" / "certs" / file).rename(folder / "telco" / "certs" / file)
    for file in (*ROOT.glob("docker/compose*.yaml"), ROOT / "docker/nginx.conf"):
        shutil.copy(file, folder)


def container_of(client, project, service):
    labels = [f"com.docker.compose.project={project}", f"com.docker.compose.service={service}"]
    [container] = client.containers.list(all=True, filters={"label": labels})
    return container
