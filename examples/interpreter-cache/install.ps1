# Stands for an installer. Its last line tells that the script has run to its end.
param([string] $Destination)
$ErrorActionPreference = "Stop"
Set-Content -Path (Join-Path $Destination "tool.txt") -Value "1.0"
Write-Output "install: done"
