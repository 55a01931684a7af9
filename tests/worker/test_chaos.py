from tests.worker import chaos


def test_one_round_of_every_fault_changes_no_result(java, tmp_path):
    print(chaos.run(tmp_path, faults=len(chaos.FAULTS), seed=1))
