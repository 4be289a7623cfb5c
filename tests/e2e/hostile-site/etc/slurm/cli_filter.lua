-- The shipped example, behind a rule that needs one of the user's variables.
dofile("/opt/sjail/share/sjail/examples/hooks.example.lua")
local example = slurm_cli_pre_submit

function slurm_cli_pre_submit(options, offset)
	if not os.getenv("PROJECT_CODE") then
		slurm.log_error("set PROJECT_CODE")
		return slurm.ERROR
	end
	return example(options, offset)
end
