"""A Celery application whose broker is a folder."""

from celery import Celery


def application(folder):
    app = Celery(broker="filesystem://", set_as_current=False)
    queue, control = str(folder / "queue"), str(folder / "control")
    folders = {"data_folder_in": queue, "data_folder_out": queue, "control_folder": control}
    app.conf.broker_transport_options = {**folders, "polling_interval": 0.02}
    app.conf.worker_enable_remote_control = False
    app.conf.worker_prefetch_multiplier = 0
    return app
